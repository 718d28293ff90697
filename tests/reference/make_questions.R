# Writes questions.json and d1.json. Run it from the root of the project, with MASS, survival, nnet, statmod and mitml.
library(MASS); library(survival); library(nnet); library(statmod); library(mitml); library(jsonlite)
data <- function(name) {
  d <- read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
  d$w <- 1 + seq_len(nrow(d)) %% 3
  d
}
tight <- glm.control(1e-14, 200)

# The smaller model lacks the last term.
ask <- function(name, left, terms, family, link = NULL) {
  d <- data(name)
  fit <- function(terms) {
    formula <- reformulate(terms, str2lang(left))
    own <- if (family == "tweedie") tweedie(1.4, 0) else if (exists(family)) do.call(family, as.list(link))
    switch(family, negbin = glm.nb(formula, d, w, control = glm.control(1e-10, 100)),
           ordinal = polr(formula, d, w, control = list(reltol = 1e-15)), cox = coxph(formula, d, w),
           multinomial = multinom(formula, d, w, trace = FALSE, reltol = 1e-15, maxit = 1000),
           glm(formula, own, d, w, control = tight))
  }
  large <- fit(terms); small <- fit(head(terms, -1))
  is_glm <- inherits(large, "glm")
  estimated <- is_glm && !family %in% c("binomial", "poisson", "negbin")
  test <- if (estimated) anova(small, large, test = "F") else if (family %in% c("binomial", "poisson"))
    anova(small, large, test = "Chisq") else anova(small, large)
  list(data = name, name = paste(family, link), formula = paste(left, "~", paste(terms, collapse = " + ")), family = family,
       link = link, last = tail(terms, 1), p = test[2, ncol(test)],
       likelihood = if (!family %in% c("tweedie", "quasipoisson", "quasibinomial")) c(logLik(large), AIC(large), BIC(large), AIC(small)),
       table = if (is_glm) unname(coef(summary(large))[, 1:2]),
       influence = if (is_glm) unname(cbind(hatvalues(large), rstandard(large), rstudent(large), cooks.distance(large))[1:8, ]))
}
births <- c("lwt", "smoke", "race")
write_json(list(
  ask("birthwt", "bwt", births, "gaussian"), ask("birthwt", "bwt", births, "gaussian", "log"),
  ask("birthwt", "low", births, "binomial"), ask("birthwt", "low", births, "binomial", "cloglog"),
  ask("birthwt", "low", births, "binomial", "cauchit"), ask("birthwt", "low", births, "quasibinomial", "probit"),
  ask("birthwt", "ftv", c("offset(log(age))", births), "poisson"), ask("birthwt", "age", births, "poisson", "sqrt"),
  ask("birthwt", "age", births, "quasipoisson", "identity"), ask("birthwt", "bwt", births, "Gamma", "log"),
  ask("birthwt", "bwt", births, "inverse.gaussian"), ask("birthwt", "ftv", births, "tweedie"),
  ask("birthwt", "ftv", births, "negbin"), ask("birthwt", "ordered(pmin(ftv, 2))", births, "ordinal"),
  ask("birthwt", "factor(pmin(ftv, 2))", births, "multinomial"),
  ask("lung", "Surv(time, status)", c("age", "strata(sex)", "I(age^2)"), "cox")
), "tests/reference/questions.json", auto_unbox = TRUE, digits = 10, null = "null")

d <- data("birthwt")
sets <- lapply(1:5, function(k) transform(d, bwt = ifelse(seq_along(bwt) %% 4 == 0, 3000 + 700 * sin(k * seq_along(bwt)), bwt)))
fits <- function(formula) lapply(sets, function(each) lm(formula, each))
write_json(testModels(fits(bwt ~ lwt + race), fits(bwt ~ lwt), method = "D1", df.com = 185)$test[1, c(1, 4)],
           "tests/reference/d1.json", digits = 10)
