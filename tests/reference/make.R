# Writes the JSON files of this folder. Run here: Rscript make.R
source("cases.R")
suppressMessages(library(lars))
D <- function(name) if (name == "wide") "wide.csv" else file.path("../../data", paste0(name, ".csv"))
G <- function(name, data, ...) glmnet_case(name, D(data), ...)
cars <- "CONSO ~ CYLINDREE + PUISSANCE + POIDS"
birth <- "bwt ~ age + lwt + race + smoke + ptl + ht + ui"
lung <- "Surv(time, status) ~ age + sex + ph.ecog + ph.karno + wt.loss"

save_json(list(
  G("cars-ridge", "cars", cars, list(penalty = "ridge"), "mse"),
  G("cars-ridge-small-folds", "cars", cars, list(penalty = "ridge"), "mse", nfolds = 10),
  G("cars-lasso", "cars", cars, list(penalty = "lasso"), c("mse", "mae")),
  G("cars-enet", "cars", cars, list(penalty = "elasticnet", alpha = 0.85), "mse"),
  G("diabetes-lasso", "diabetes", "progression ~ .", list(penalty = "lasso"), "mse"),
  G("diabetes-unstandardized", "diabetes", "progression ~ .", list(alpha = 0.3, standardize = FALSE), "mse"),
  G("diabetes-no-intercept", "diabetes", "progression ~ . + 0", list(alpha = 0.5), "mse"),
  G("diabetes-weights", "diabetes", "progression ~ . - age", list(alpha = 0.5, weights = "age"), "mse"),
  G("diabetes-offset", "diabetes", "progression ~ bmi + ltg + hdl + offset(bp)", list(alpha = 0.5), "mse"),
  G("diabetes-limits", "diabetes", "progression ~ .", list(penalty = "lasso", lower_limits = list(sex = -5, hdl = 0), upper_limits = list(bmi = 4))),
  G("birthwt-factors", "birthwt", "bwt ~ age + lwt + race * smoke + ht + ui", list(penalty = "lasso"), "mse"),
  G("birthwt-penalty-factor", "birthwt", birth, list(alpha = 0.7, penalty_factor = list(age = 0, race = 3)), "mse"),
  G("wide-lasso", "wide", "y ~ .", list(penalty = "lasso"), "mse"),
  G("wide-ridge", "wide", "y ~ .", list(penalty = "ridge"), "mse")
), "gaussian.json")

save_json(list(
  G("cancer-lasso", "breast_cancer", "class ~ .", list(family = "binomial", penalty = "lasso"), c("deviance", "class", "auc", "mse", "mae")),
  G("cancer-ridge", "breast_cancer", "class ~ .", list(family = "binomial", penalty = "ridge"), "deviance"),
  G("birthwt-logit", "birthwt", "low ~ lwt + race + smoke + ht + ui", list(family = "binomial", alpha = 0.5, weights = "age", penalty_factor = list(smoke = 0)), "deviance"),
  G("insurance-counts", "insurance", "cbind(Claims, Holders - Claims) ~ District + Group + Age", list(family = "binomial", penalty = "lasso")),
  G("insurance-poisson", "insurance", "Claims ~ District + Group + Age + offset(log(Holders))", list(family = "poisson", alpha = 0.9), "deviance"),
  G("iris-multinomial", "iris", "Species ~ .", list(family = "multinomial", alpha = 0.5), c("deviance", "class")),
  G("iris-mgaussian", "iris", "cbind(Sepal.Length, Sepal.Width) ~ Petal.Length + Petal.Width + Species", list(family = "mgaussian", penalty = "lasso")),
  G("lung-cox-efron", "lung", lung, list(family = "cox", penalty = "lasso"), "C"),
  G("lung-cox-breslow", "lung", lung, list(family = "cox", alpha = 0.5, cox_ties = "breslow"), "deviance"),
  G("lung-cox-strata", "lung", "Surv(time, status) ~ age + ph.ecog + wt.loss + strata(sex)", list(family = "cox", penalty = "lasso"),
    r_formula = "Surv(time, status) ~ age + ph.ecog + wt.loss", strata = "sex"),
  G("birthwt-gamma", "birthwt", birth, list(family = "Gamma(log)", penalty = "lasso"), r_family = Gamma("log")),
  G("birthwt-probit", "birthwt", "low ~ age + lwt + race + smoke", list(family = "Binomial(probit)", alpha = 0.5), r_family = binomial("probit"))
), "families.json")

save_json(list(
  unpenalised_case("cars-ols", D("cars"), cars),
  unpenalised_case("birthwt-ols", D("birthwt"), "bwt ~ age + race * smoke"),
  unpenalised_case("birthwt-weighted", D("birthwt"), "bwt ~ lwt + smoke", weights = "ftv"),
  unpenalised_case("cars-aliased", D("cars"), "CONSO ~ POIDS + I(2 * POIDS) + PUISSANCE"),
  unpenalised_case("cars-gamma", D("cars"), cars, "Gamma(log)", r_family = Gamma("log")),
  unpenalised_case("birthwt-glm", D("birthwt"), "low ~ age + lwt + race + smoke", "binomial"),
  unpenalised_case("insurance-glm", D("insurance"), "Claims ~ District + Age + offset(log(Holders))", "poisson")
), "unpenalised.json")

formulas <- list(
  birthwt = c("bwt ~ .", "bwt ~ . - low - ftv", "log(bwt) ~ . - low", "bwt ~ (age + lwt + race)^2", "bwt ~ race * smoke", "bwt ~ smoke:race + age",
    "bwt ~ race:smoke", "bwt ~ race:age", "bwt ~ race / age", "bwt ~ race + age %in% race", "bwt ~ 0 + race + smoke", "bwt ~ race * smoke - 1",
    "bwt ~ lwt:age + ui + age", "bwt ~ race * factor(ht) * age", "bwt ~ age + I(age^2)", "bwt ~ I(-age^2 / 100)", "bwt ~ I(age > 25 & lwt < 120)",
    "bwt ~ I(!smoke)", "bwt ~ I(age %% 2)", "bwt ~ I(race %in% c('black', 'other'))", "bwt ~ log(lwt, base = 2) + sqrt(age) + log10(lwt)",
    "bwt ~ poly(age, 3)", "bwt ~ poly(age, 2, raw = TRUE)", "bwt ~ ns(age, df = 3)", "bwt ~ ns(age, knots = c(20, 30))", "bwt ~ bs(lwt, df = 5)",
    "bwt ~ scale(lwt)", "bwt ~ factor(ftv)", "bwt ~ as.factor(ptl) + as.numeric(smoke)", "bwt ~ ordered(ptl)", "bwt ~ relevel(race, ref = 'white')",
    "bwt ~ cut(age, c(0, 20, 30, 50))", "bwt ~ ifelse(age > 30, 1, 0) + pmin(ftv, 2)", "bwt ~ age + offset(lwt)", "bwt ~ 1", "bwt ~ age %in% race"),
  iris = c("Sepal.Length ~ .", "log(Sepal.Length) ~ .", "Sepal.Length ~ .^2", "Sepal.Length ~ log(Petal.Length) * Species", "Sepal.Length ~ I(Petal.Length * Petal.Width)"),
  lung = c("time ~ age + ph.ecog + meal.cal", "time ~ factor(ph.ecog) + sex"),
  breast_cancer = "class ~ .", insurance = "Claims ~ Group + Age")
save_json(unlist(lapply(names(formulas), function(d) lapply(formulas[[d]], function(f) formula_case(D(d), f))), recursive = FALSE), "formulas.json")

classical <- function(name, formula, response) {
  data <- read(D(name)); data <- data[sapply(data, is.numeric)]
  x <- as.matrix(data[names(data) != response]); y <- data[[response]]; n <- nrow(x)
  ridge <- lm.ridge(as.formula(formula), data, lambda = c(0.1, 1, 10))
  z <- cbind(1, scale(x) * sqrt(n / (n - 1)))
  criteria <- lapply(ridge$lambda, function(l) {
    hat <- z %*% solve(crossprod(z) + diag(c(0, rep(l, ncol(x)))), t(z)); r <- y - hat %*% y; df <- sum(diag(hat))
    list(lambda_ = l, edf = df - 1, rss = sum(r^2), gcv = n * sum(r^2) / (n - df)^2, loo = mean((r / (1 - diag(hat)))^2),
         aic = n * log(mean(r^2)) + 2 * df, bic = n * log(mean(r^2)) + log(n) * df)
  })
  path <- function(type) { f <- lars(scale(x), scale(y), type, normalize = FALSE)
    list(knots = f$lambda, actions = unname(unlist(f$actions)), coef = unname(f$beta[, ])) }
  b <- coef(ridge); colnames(b)[1] <- "(Intercept)"
  list(data = name, formula = formula, vif = as.list(diag(solve(cor(x)))),
       ridge = list(lambda = ridge$lambda, coef = lapply(asplit(b, 2), as.vector), hkb = ridge$kHKB, lw = ridge$kLW, criteria = criteria),
       lars = path("lasso"), lar = path("lar"))
}
save_json(list(classical("cars", cars, "CONSO"), classical("diabetes", "progression ~ .", "progression")), "classical.json")
