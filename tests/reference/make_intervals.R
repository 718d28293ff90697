# Rscript tests/reference/make_intervals.R, from the project's root. It needs clubSandwich, emmeans, lmerTest, pbkrtest,
# survival, MASS and jsonlite.
suppressMessages({library(clubSandwich); library(emmeans); library(lmerTest); library(survival)})
read <- function(name) read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
guns <- read("guns"); births <- read("birthwt"); blues <- read("blues"); lung <- read("lung"); sleep <- read("sleepstudy")
guns$era <- factor(guns$year %/% 6)
guns$high <- as.numeric(guns$murder > 7)
thinned <- guns[(guns$year * 7 + nchar(as.character(guns$state)) * 3) %% 5 > 1, ]

clustered <- function(fit, cluster, shown, joint) {
  v <- vcovCR(fit, cluster, "CR2")
  each <- coef_test(fit, v, coefs = shown)
  test <- Wald_test(fit, constrain_zero(joint, reg_ex = TRUE), v, test = "HTZ")
  list(se = each$SE, df = each$df_Satt, joint = c(test$Fstat, test$p_val, test$df_denom))
}
shown <- c("lawyes", "income", "density")
plain <- log(violent) ~ law + income + density + era
dummies <- log(violent) ~ law + income + density + poly(afam, 2) + state + factor(year)
cr2 <- list(
  plain = clustered(lm(plain, guns), guns$state, shown, "era"),
  weighted = clustered(lm(plain, guns, weights = population), guns$state, shown, "era"),
  small = clustered(lm(plain, guns), seq_len(nrow(guns)) %/% 3, shown, "era"),
  logit = clustered(glm(high ~ law + income + era, binomial, guns), guns$state, shown[1:2], "era"),
  poisson = clustered(glm(round(murder) ~ law + income + era, poisson, guns), guns$state, shown[1:2], "era"),
  dummies = clustered(lm(dummies, thinned), thinned$state, shown, "poly"),
  weighted_dummies = clustered(lm(dummies, thinned, weights = population), thinned$state, shown, "poly")
)

adjusted <- function(means, ...) {
  own <- summary(means, infer = TRUE)
  differences <- summary(contrast(means, "revpairwise", ...), infer = TRUE)
  numbers <- function(table) unname(as.matrix(Filter(is.double, table[setdiff(names(table), c("null", "month"))])))
  list(means = numbers(own), pairs = numbers(differences))
}
births$ui <- as.numeric(births$ui)
mixed <- lmer(bdi ~ baseline + treatment * factor(month) + (month | patient), blues)
means <- list(
  plain = adjusted(emmeans(lm(bwt ~ race * smoke + log(lwt) + ui, births, weights = age), "race")),
  logged = adjusted(emmeans(lm(log(bwt) ~ race * smoke + lwt, births), "race", by = "smoke", type = "response")),
  logit = adjusted(emmeans(glm(low ~ race + smoke + lwt, binomial, births), "race", type = "response", at = list(lwt = 150))),
  offset = adjusted(emmeans(glm(ftv ~ race + smoke + offset(log(age)), poisson, births), "race", type = "response")),
  mixed = adjusted(emmeans(mixed, "treatment", by = "month", lmer.df = "satterthwaite")),
  cox = adjusted(emmeans(coxph(Surv(bwt, 1 - low) ~ race + lwt, births), "race")),
  ordinal = adjusted(emmeans(MASS::polr(factor(pmin(ftv, 2)) ~ race + age, births, Hess = TRUE, control = list(reltol = 1e-14)), "race"))
)

conditional <- function(formula, data) {
  fit <- clogit(formula, data)
  list(coef = unname(coef(fit)[1:2]), se = unname(sqrt(diag(vcov(fit)))[1:2]), loglik = fit$loglik[2], aic = AIC(fit))
}
guns$rose <- as.numeric((guns$violent * 10) %% 7 + 2 * (guns$law == "yes") > 4)
guns$pair <- (seq_len(nrow(guns)) - 1) %/% 2
logits <- list(
  pairs = conditional(rose ~ murder + robbery + strata(pair), guns),
  states = conditional(rose ~ law + murder + strata(state), guns),
  years = conditional(rose ~ law + murder + factor(year) + strata(state), guns),
  long = conditional(rose ~ law + murder + strata(era), guns)
)

few <- sleep[as.integer(factor(sleep$Subject)) <= 10, ]
few$arm <- as.integer(factor(few$Subject)) %% 2
inflated <- sqrt(diag(as.matrix(pbkrtest::vcovAdj(lme4::lmer(Reaction ~ Days + arm + (Days | Subject), few)))))

jsonlite::write_json(list(cr2 = cr2, means = means, logits = logits, inflated = unname(inflated)),
                     "tests/reference/intervals.json", digits = 10, auto_unbox = TRUE, na = "string")
