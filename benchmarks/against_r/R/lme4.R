# Random effects: lmerTest's lmer, and glmer by quadrature where there is one intercept. mgcv.R is read first.
library(lme4)

answers <- function(case, d) {
  formula <- as.formula(case$formula)
  linear <- case$family == "gaussian"
  fit <- if (linear) lmerTest::lmer(formula, d, weights = .weight, control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10)))
         else glmer(formula, d, family_of(case), glmerControl("bobyqa", tolPwrss = 1e-10), weights = .weight,
                    nAGQ = if (grepl("^[^|]*\\(1 \\| \\w+\\)[^|]*$", case$formula)) 25 else 1)
  x <- getME(fit, "X")
  y <- getME(fit, "y")
  # lme4 sorts its terms by their counts of levels. This puts them in the formula's order.
  columns <- getME(fit, "cnms")
  order <- match(case$terms, paste(names(columns), vapply(columns, `[`, "", 1)))
  levels <- diff(getME(fit, "Gp"))
  # A term's degrees of freedom are its part of the trace of the hat matrix.
  both <- cbind(x, as.matrix(getME(fit, "Z") %*% getME(fit, "Lambda")))
  information <- crossprod(both * sqrt(weights(fit, if (linear) "prior" else "working")))
  hat <- diag(solve(information + diag(rep(0:1, c(ncol(x), sum(levels)))), information))
  deviance_at <- function(mean) sum(family_of(case)$dev.resids(y, mean, weights(fit)))
  null <- glm(y ~ 1, family_of(case), weights = weights(fit), offset = getME(fit, "offset"), control = tight)
  table <- coef(summary(fit))
  likelihood <- if (linear) refitML(fit) else update(fit, nAGQ = 1)  # with quadrature, logLik drops a constant
  c(of_rows(case, d, nobs(fit)), of_table(table[, colnames(table) != "df", drop = FALSE]), ask(
    columns = ncol(x) - 1, size = ncol(x) - 1, edf = sum(hat) - 1, events = events_in(y, weights(fit)),
    levels = levels[order], few_groups = head(Filter(function(count) count < 20, levels[order]), 1),
    sd = (getME(fit, "theta") * sigma(fit))[order], sigma = sigma(fit),
    random_edf = tapply(hat[-seq_len(ncol(x))], rep(seq_along(levels), levels), sum)[order],
    deviance = deviance_at(fitted(fit)), explained = 1 - deviance_at(fitted(fit)) / deviance(null), fitted = fitted(fit),
    ranef = unlist(lapply(split(as.numeric(getME(fit, "b")), rep(seq_along(levels), levels))[order], sort)),
    logLik = logLik(likelihood), AIC = AIC(likelihood)))
}

# The same model by mgcv's REML.
evidence <- function(case, d) {
  fit <- gam_of(case, d)
  effects <- lapply(fit$smooth, function(s) sort(coef(fit)[s$first.para:s$last.para]))
  list(mgcv = c(of_gam(fit, case, d), ask(ranef = unlist(effects))))
}
