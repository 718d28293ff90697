# Writes inference.json. Run it from the repository's root.
suppressMessages({library(sandwich); library(survival); library(splines); library(jsonlite); library(MASS); library(glmnet)})
data <- function(name) read.csv(file.path("data", paste0(name, ".csv")))
births <- transform(data("birthwt"), w = 1 + (seq_along(age) %% 4) / 2, twice = 2 * lwt, g = seq_along(age) %% 25)
births$lwt[c(3, 50)] <- NA
births$twice[c(3, 50)] <- NA
pbc <- transform(data("pbc"), w = 1 + (id %% 4) / 2, g = id %% 30, months = ceiling(time / 90))
heart <- transform(data("heart"), w = 1 + id %% 3)
exact <- glm.control(1e-14, 100)
errors <- function(v) unname(sqrt(diag(v)))
out <- list()

fits <- list(
  lm = lm(bwt ~ lwt + twice + race * smoke, births, weights = w),
  binomial = suppressWarnings(glm(low ~ lwt + race + smoke, binomial, births, weights = w, control = exact)),
  probit = glm(low ~ lwt + race + smoke, binomial("probit"), births, control = exact),
  poisson = glm(ftv ~ lwt + race + offset(log(age)), poisson, births, control = exact),
  gamma = glm(bwt ~ lwt + race + smoke, Gamma("log"), births, weights = w, control = exact)
)
kinds <- c("HC0", "HC1", "HC2", "HC3")
new <- births[c(1, 2, 100), ]
for (name in names(fits)) {
  fit <- fits[[name]]
  link <- suppressWarnings(predict(fit, new, se.fit = TRUE))
  out[[name]] <- list(
    estimate = unname(na.omit(coef(fit))), classical = errors(vcov(fit, complete = FALSE)),
    robust = sapply(kinds, function(kind) errors(vcovHC(fit, kind)), simplify = FALSE),
    clustered = sapply(kinds, function(kind) errors(vcovCL(fit, births$g, kind)), simplify = FALSE),
    link = unname(link$fit), link_error = unname(link$se.fit)
  )
}
additive <- lm(bwt ~ ns(age, 3) + lwt + race + smoke, births, weights = w)
out$drop1 <- as.list(drop1(additive, test = "F")[-1, c("Df", "F value", "Pr(>F)")])
out$joint <- anova(update(fits$lm, . ~ lwt + smoke), fits$lm)$F[2]
out$confidence <- unname(predict(additive, new, interval = "confidence", level = 0.9))
out$prediction <- unname(predict(additive, new, interval = "prediction", weights = mean(weights(additive))))
out$terms <- unname(predict(additive, new, type = "terms")[, ])

classes <- nnet::multinom(race ~ age + smoke, births, weights = w, reltol = 1e-15, maxit = 1000, trace = FALSE)
out$multinomial <- list(estimate = c(t(coef(classes))), error = errors(vcov(classes)))

cox_facts <- function(fit) list(
  estimate = unname(coef(fit)), error = errors(vcov(fit)), concordance = unname(fit$concordance["concordance"]),
  gain = 2 * diff(fit$loglik), martingale = unname(head(residuals(fit), 20)),
  schoenfeld = unname(as.matrix(residuals(fit, "schoenfeld"))), zph = unname(cox.zph(fit)$table)
)
tight <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 100)
for (ties in c("efron", "breslow")) {
  right <- Surv(months, status == 2) ~ ns(age, 2) + log(bili) + chol + strata(sex)
  counting <- Surv(start, stop, event) ~ age + year + transplant + strata(surgery)
  out[[ties]] <- lapply(list(
    plain = coxph(right, pbc, ties = ties, control = tight),
    weighted = coxph(right, pbc, weights = w, ties = ties, control = tight),
    clustered = coxph(right, pbc, cluster = g, ties = ties, control = tight),
    heart = coxph(counting, heart, ties = ties, control = tight),
    heart_clustered = coxph(update(counting, . ~ . + offset(age / 100)), heart, weights = w, cluster = id, ties = ties, control = tight)
  ), cox_facts)
  x <- as.matrix(heart[c("age", "year", "surgery", "transplant")])
  path <- glmnet(x, with(heart, Surv(start, stop, event)), "cox", cox.ties = ties, lambda = c(0.05, 0.01), thresh = 1e-16)
  out[[ties]]$glmnet <- unname(as.matrix(coef(path)))
}
curves <- survfit(coxph(Surv(start, stop, event) ~ age + transplant, heart, control = tight), heart[1:2, ])
out$heart_survival <- unname(summary(curves, times = c(10, 100, 1000))$surv)
out$cox_terms <- unname(predict(coxph(Surv(time, status == 2) ~ age + sex, pbc, control = tight), pbc[1:3, ], type = "terms")[, ])
write_json(out, "tests/reference/inference.json", digits = 12, auto_unbox = TRUE)
