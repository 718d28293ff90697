# Writes responses.json. Run it from the repository's root.
suppressMessages({library(MASS); library(quantreg); library(glmnet); library(jsonlite)})
births <- read.csv("data/birthwt.csv", stringsAsFactors = TRUE)
row <- seq_len(nrow(births))
births$w <- 1 + row %% 3
births$o <- row %% 5 / 10
births$size <- cut(births$bwt, c(0, 2000, 2750, 3500, Inf), c("tiny", "low", "mid", "high"), ordered_result = TRUE)
exact <- glm.control(1e-13, 200)
table_of <- function(m) list(terms = rownames(m), estimate = m[, 1], std_error = m[, 2])
of_glm <- function(fit) c(table_of(coef(summary(fit))), list(p_value = coef(summary(fit))[, 4], deviance = deviance(fit)))

counts <- glm.nb(ftv ~ age + race + ptl + offset(o), births, weights = w, control = exact)
levels <- polr(size ~ age + race + smoke + offset(o), births, weights = w, Hess = TRUE, control = list(reltol = 1e-15))
quantile_fit <- function(tau) {
  fit <- rq(progression ~ age + bmi + bp, tau, read.csv("data/diabetes.csv"))
  c(table_of(coef(summary(fit, se = "ker"))), list(tau = tau))
}
x <- as.matrix(births[c("age", "lwt", "smoke", "ptl", "ftv")])
offsets <- cbind(births$o, -births$o, row %% 2 / 3)
s <- c(0.08, 0.03, 0.005)
slopes <- function(...) lapply(coef(glmnet(x, lambda = s, thresh = 1e-16, ...)), function(b) as.matrix(b)[-1, ])

write_json(list(
  negbin = c(of_glm(counts), list(theta = counts$theta, aic = AIC(counts), confint = unname(confint(counts)))),
  ordinal = c(table_of(coef(summary(levels))), list(
    deviance = deviance(levels), confint = unname(confint(levels)), fitted = unname(fitted(levels)[1:3, ])
  )),
  quantile = lapply(c(0.25, 0.5, 0.9), quantile_fit),
  quasipoisson = of_glm(glm(ftv ~ age + race, quasipoisson, births, weights = w, control = exact)),
  quasibinomial = of_glm(glm(low ~ age + race, quasibinomial, births, weights = w, control = exact)),
  Gamma = of_glm(glm(bwt ~ age + race, Gamma, births, weights = w, control = exact)),
  s = s,
  grouped = slopes(births$race, "multinomial", weights = births$w, type.multinomial = "grouped"),
  multinomial_offset = slopes(births$race, "multinomial", offset = offsets),
  mgaussian_offset = slopes(cbind(a = births$bwt / 1000, b = births$ui, c = births$ht), "mgaussian", offset = offsets)
), "tests/reference/responses.json", digits = 12, auto_unbox = TRUE)
