# Writes lme4.json. Run it from the root of the project, with lme4 1.1-31, lmerTest 3.1-3 and glmmTMB 1.1.5.
library(lmerTest); library(glmmTMB); library(jsonlite)
data <- function(name) {
  d <- read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
  transform(d, w = 1 + seq_len(nrow(d)) %% 3)
}
tight <- list(rhoend = 1e-11, maxfun = 1e5)
plain <- function(x) I(unname(x))

linear <- function(name, formula, weights = FALSE, REML = TRUE, smaller = NULL) {
  d <- data(name)
  d$prior <- if (weights) d$w else 1
  fit_of <- function(f, ...) lmer(as.formula(f), d, weights = prior, control = lmerControl("bobyqa", optCtrl = tight), ...)
  fit <- fit_of(formula, REML = REML)
  most <- fit_of(formula, REML = FALSE)
  table <- coef(summary(fit))
  variances <- as.data.frame(VarCorr(fit))
  first <- as.data.frame(ranef(fit))
  first <- first[first$grpvar == first$grpvar[1] & first$grp == first$grp[1], ]
  list(data = name, formula = formula, name = paste(formula, if (weights) "weighted", if (!REML) "ML"), weights = weights,
       REML = REML, table = unname(table[, c(1, 2, 3)]), variances = variances, type3 = unname(as.matrix(anova(fit)[, 3:6])),
       level = as.character(first$grp[1]), effects = plain(first$condval), fitted = plain(head(fitted(fit))),
       logLik = as.numeric(logLik(most)), AIC = AIC(most), BIC = BIC(most), smaller = smaller,
       anova = if (!is.null(smaller)) unlist(anova(fit_of(smaller, REML = FALSE), most)[2, 6:8], use.names = FALSE),
       drop1 = plain(drop1(as(most, "lmerMod"), test = "Chisq")$LRT[-1]))
}

general <- function(name, formula, family, link, quadrature = FALSE) {
  d <- data(name)
  theirs <- if (family == "negbin") nbinom2() else get(family)(link)
  fit <- if (quadrature) glmer(as.formula(formula), d, theirs, glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = tight), nAGQ = 25)
         else glmmTMB(as.formula(formula), d, theirs)
  own <- function(x) if (quadrature) x else x$cond
  spread <- own(VarCorr(fit))
  list(data = name, formula = formula, name = paste(formula, family, link), family = family, link = link,
       table = unname(own(coef(summary(fit)))[, 1:2]), logLik = as.numeric(logLik(fit)), AIC = AIC(fit),
       sd = plain(sort(unlist(lapply(spread, attr, "stddev")))))
}

write_json(list(
  linear("sleepstudy", "Reaction ~ Days + (Days | Subject)", smaller = "Reaction ~ Days + (Days || Subject)"),
  linear("sleepstudy", "Reaction ~ Days + (Days | Subject)", weights = TRUE, REML = FALSE),
  linear("sleepstudy", "Reaction ~ poly(Days, 2) + (poly(Days, 2) | Subject)", smaller = "Reaction ~ Days + (1 | Subject)"),
  linear("sleepstudy", "Reaction ~ Days + (w | Subject)"),
  linear("blues", "bdi ~ baseline + treatment * factor(month) + (month | patient)"),
  linear("blues", "bdi ~ treatment * drug * month + (1 | patient)", weights = TRUE),
  linear("guns", "log(violent) ~ law + male + (0 + law | state) + (1 | year)"),
  linear("ames", "log(Sale_Price) ~ log(Gr_Liv_Area) + (1 | Neighborhood / Bldg_Type)"),
  general("contraception", "use ~ age + urban + (1 | district)", "binomial", "logit", quadrature = TRUE),
  general("contraception", "use ~ age + urban + (1 | district)", "binomial", "probit", quadrature = TRUE),
  general("contraception", "use ~ age + urban + (urban | district)", "binomial", "logit"),
  general("contraception", "use ~ age + urban + (1 | district) + (1 | livch)", "binomial", "cloglog"),
  general("blues", "bdi ~ treatment + month + (month | patient)", "poisson", "log"),
  general("blues", "bdi ~ treatment + month + (1 | patient) + (1 | month)", "negbin", "log"),
  general("sleepstudy", "Reaction ~ Days + (Days | Subject)", "Gamma", "log"),
  general("sleepstudy", "I(Reaction / 100) ~ Days + (Days | Subject)", "gaussian", "log")
), "tests/reference/lme4.json", digits = 9, auto_unbox = TRUE, null = "null", na = "null")
