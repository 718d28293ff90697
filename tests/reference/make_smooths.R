# Writes smooths.json and mixed.json. Run it from the root of the project, with mgcv 1.8-41 and lme4 1.1-31.
library(mgcv); library(lme4); library(jsonlite)
data <- function(name) {
  d <- read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
  d$w <- 1 + seq_len(nrow(d)) %% 3
  d
}
spaced <- function(n) unique(round(seq(1, n, length.out = 40)))
tight <- gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9))

# `theirs` is the formula in mgcv's words, where those differ. `beyond` is a column to stretch past its range.
smooth <- function(name, formula, family = "gaussian", theirs = formula, weights = FALSE, select = FALSE,
                   knots = NULL, beyond = NULL, exact = TRUE) {
  d <- data(name)
  d$district <- if (name == "contraception") factor(d$district)
  d$prior <- if (family == "cox") as.numeric(d$status == 2) else if (weights) d$w else 1
  own <- switch(family, cox = cox.ph(), negbin = nb(), Gamma = Gamma("log"), probit = binomial("probit"), get(family)())
  fit <- gam(as.formula(theirs), own, d, prior, method = "REML", select = select, knots = knots, control = tight)
  used <- d[rownames(fit$model), ]
  new <- used[spaced(nrow(used)), ]
  if (!is.null(beyond)) new[1:2, beyond] <- extendrange(used[[beyond]], f = 0.2)
  link <- predict(fit, new, se.fit = TRUE)
  table <- summary(fit)
  list(data = name, formula = formula, family = family, weights = weights, select = select, exact = exact,
       rows = as.integer(rownames(new)) - 1, beyond = beyond, values = if (!is.null(beyond)) new[[beyond]],
       link = as.numeric(link$fit), se = as.numeric(link$se.fit), labels = I(rownames(table$s.table)),
       edf = I(unname(table$edf)), p = I(unname(table$s.table[, 4])), rank = I(unname(table$s.table[, 2])),
       errors = I(unname(table$se[seq_along(table$p.coeff)])), logLik = as.numeric(logLik(fit)), AIC = AIC(fit),
       sandwich = if (family %in% c("gaussian", "binomial") && !weights && !grepl("|", formula, fixed = TRUE))
         I(unname(sqrt(diag(vcov(fit, sandwich = TRUE)))[seq_along(table$p.coeff)])))
}
write_json(list(
  smooth("diabetes", "progression ~ s(bmi) + s(ltg) + s(age) + sex", beyond = "ltg"),
  smooth("diabetes", 'progression ~ s(ltg, bs = "cr", k = 8) + s(age, fx = TRUE, k = 4)', weights = TRUE, beyond = "ltg"),
  smooth("guns", "log(violent) ~ s(income, male)", beyond = "male"),
  smooth("guns", "log(violent) ~ te(income, male, k = c(4, 5)) + law", beyond = "male"),
  smooth("guns", "log(violent) ~ s(year, by = law) + law + s(male, by = afam)"),
  smooth("ames", 'log(Sale_Price) ~ s(Mo_Sold, bs = "cc", k = 7, knots = c(0, 12)) + s(Year_Built)',
         theirs = 'log(Sale_Price) ~ s(Mo_Sold, bs = "cc", k = 7) + s(Year_Built)', knots = list(Mo_Sold = c(0, 12))),
  smooth("contraception", "use ~ s(age) + urban + livch", "binomial"),
  smooth("contraception", "use ~ s(age) + urban + (1 | district)", "binomial", 'use ~ s(age) + urban + s(district, bs = "re")'),
  smooth("birthwt", "low ~ s(lwt) + s(age) + smoke", "binomial", weights = TRUE),
  smooth("birthwt", "ftv ~ s(age) + race + offset(log(lwt))", "poisson", weights = TRUE),
  smooth("guns", "prisoners ~ s(income) + law + (1 | state)", "poisson", 'prisoners ~ s(income) + law + s(state, bs = "re")'),
  smooth("hitters", "Salary ~ s(Years) + s(Hits)", "Gamma", exact = FALSE),
  smooth("hitters", "HmRun ~ s(AtBat) + s(Assists)", "quasipoisson", exact = FALSE),
  smooth("hitters", "HmRun ~ s(AtBat) + s(Assists)", "negbin", exact = FALSE),
  smooth("contraception", "use ~ s(age) + urban", "probit", exact = FALSE),
  smooth("pbc", "Surv(time, status == 2) ~ s(bili) + s(age) + edema", "cox", "time ~ s(bili) + s(age) + edema", exact = FALSE),
  smooth("diabetes", "progression ~ s(bmi) + s(ltg) + s(age) + s(glu)", select = TRUE, exact = FALSE),
  smooth("savings", "e401k ~ s(inc) + s(age)", "binomial", exact = FALSE)
), "tests/reference/smooths.json", auto_unbox = TRUE, digits = 8, null = "null")

mixed <- function(name, formula, weights = FALSE) {
  d <- data(name)
  d$prior <- if (weights) d$w else 1
  fit <- lmer(as.formula(formula), d, weights = prior, control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10)))
  effects <- as.data.frame(ranef(fit))
  effects <- effects[spaced(nrow(effects)), ]
  list(data = name, formula = formula, weights = weights, coef = unname(fixef(fit)), errors = unname(sqrt(diag(vcov(fit)))),
       sd = sort(as.data.frame(VarCorr(fit))$sdcor[seq_along(getME(fit, "theta"))]), sigma = sigma(fit),
       groups = as.character(effects$grpvar), slopes = as.character(effects$term), levels = as.character(effects$grp),
       effects = effects$condval)
}
write_json(list(
  mixed("guns", "log(violent) ~ law + male + (1 | state)"),
  mixed("guns", "log(violent) ~ law + male + (1 | state) + (1 | year)", weights = TRUE),
  mixed("guns", "log(violent) ~ law + male + (male || state)"),
  mixed("ames", "log(Sale_Price) ~ log(Gr_Liv_Area) + (1 | Neighborhood / Bldg_Type)")
), "tests/reference/mixed.json", auto_unbox = TRUE, digits = 8)
