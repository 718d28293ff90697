# Random effects: lmerTest's lmer, and glmer by quadrature where there is one intercept.
library(lme4)

# The count of groups less that of the coefficients which are constant within them, or which have a random slope.
most_df <- function(fit) {
  x <- getME(fit, "X")
  most <- rep(Inf, ncol(x))
  factors <- getME(fit, "flist")
  for (at in seq_along(factors)) {
    own <- getME(fit, "mmList")[attr(factors, "assign") == at]
    g <- factors[[at]]
    if (isLMM(fit) && (nlevels(g) >= 10 || all(sapply(own, ncol) == 1))) next
    spanned <- function(z) {
      left <- sapply(split(seq_along(g), g), function(i) colSums(qr.resid(qr(z[i, , drop = FALSE]), x[i, , drop = FALSE])^2))
      rowSums(rbind(left)) < 1e-10 * colSums(x^2)
    }
    z <- cbind(1, do.call(cbind, own))
    constant <- spanned(z[, 1, drop = FALSE])
    sloped <- spanned(z) & !constant
    most[constant] <- pmin(most[constant], nlevels(g) - sum(constant))
    most[sloped] <- pmin(most[sloped], nlevels(g) - ceiling(sum(sloped) / (qr(z)$rank - 1)))
  }
  pmax(most, 1)
}

answers <- function(case, d, start = NULL) {
  formula <- as.formula(case$formula)
  linear <- case$family == "gaussian"
  tightly <- list(rhoend = 1e-10, maxfun = 1e5)
  fit <- if (linear) lmerTest::lmer(formula, d, weights = .weight, REML = !identical(case$REML, FALSE), start = start,
                                    control = lmerControl("bobyqa", optCtrl = tightly))
         else glmer(formula, d, family_of(case), glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = tightly), weights = .weight,
                    nAGQ = if (grepl("^[^|]*\\(1 \\| \\w+\\)[^|]*$", case$formula)) 25 else 1)
  x <- getME(fit, "X")
  y <- getME(fit, "y")
  # lme4 sorts its terms by their counts of levels. This puts them in the formula's order.
  columns <- getME(fit, "cnms")
  order <- match(vapply(findbars(formula), deparse1, ""), names(getME(fit, "mmList")))
  if (grepl("/", case$formula)) order <- rev(order)  # a/b is a, and then b:a
  effects <- diff(getME(fit, "Gp"))
  term <- rep(seq_along(effects), effects)
  # A term's degrees of freedom are its part of the trace of the hat matrix.
  both <- cbind(x, getME(fit, "Z") %*% getME(fit, "Lambda"))
  information <- as.matrix(crossprod(both * sqrt(weights(fit, if (linear) "prior" else "working"))))
  hat <- diag(solve(information + diag(rep(0:1, c(ncol(x), sum(effects)))), information))
  deviance_at <- function(mean) sum(family_of(case)$dev.resids(y, mean, weights(fit)))
  null <- glm(y ~ 1, family_of(case), weights = weights(fit), offset = getME(fit, "offset"), control = tight)
  table <- coef(summary(fit))
  df <- pmin(if (linear) table[, "df"] else Inf, most_df(fit))
  # With quadrature, logLik drops the saturated model's part.
  saturated <- if (linear || getME(fit, "devcomp")$dims["nAGQ"] == 1) 0 else fit@resp$aic() - deviance_at(fitted(fit))
  likelihood <- logLik(if (!linear) fit else if (is.null(start)) refitML(fit, "bobyqa") else best_of(case, d, FALSE)) - saturated / 2
  spreads <- VarCorr(fit)[order]
  fixed <- var(drop(x %*% fixef(fit)))
  random <- mean(rowSums(both[, -seq_len(ncol(x))]^2)) * sigma(fit)^2
  noise <- if (linear) sigma(fit)^2 / mean(weights(fit)) else if (case$family == "binomial") pi^2 / 3
  c(of_rows(case, d, nobs(fit)), of_table(wald(table[, 1], table[, 2], df)), ask(
    df = df, columns = ncol(x) - 1, size = ncol(x) - 1, edf = sum(hat) - 1, events = events_in(y, weights(fit)),
    levels = (effects / lengths(columns))[order], sigma = sigma(fit), sd = unlist(lapply(spreads, attr, "stddev")),
    correlation = unlist(lapply(spreads, function(own) attr(own, "correlation")[lower.tri(own)])),
    intraclass = random / (random + noise), nakagawa = c(fixed, fixed + random) / (fixed + random + noise),
    random_edf = tapply(hat[-seq_len(ncol(x))], term, sum)[order],
    deviance = deviance_at(fitted(fit)), explained = 1 - deviance_at(fitted(fit)) / deviance(null), fitted = fitted(fit),
    ranef = unlist(lapply(split(as.numeric(getME(fit, "b")), term)[order], sort)),
    type3 = if (linear && all(most_df(fit) == Inf)) anova(fit)[, "Pr(>F)"],
    criterion = -2 * logLik(fit), logLik = likelihood, AIC = AIC(likelihood)))
}

# lmer can stop at a boundary of its parameters. This is its best fit from several starts.
best_of <- function(case, d, REML) {
  set.seed(1)
  from <- function(start) lmer(as.formula(case$formula), d, REML, lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10)), start, weights = .weight)
  lower <- getME(from(NULL), "lower")
  fits <- replicate(12, from(ifelse(lower == 0, runif(length(lower)), rnorm(length(lower), 0, 0.5))))
  fits[[which.max(sapply(fits, logLik))]]
}

# glmer's Hessian is by finite differences of a noisy criterion, and glmmTMB's by automatic differentiation.
evidence <- function(case, d) {
  if (case$family == "gaussian") return(list(restart = answers(case, d, getME(best_of(case, d, TRUE), "theta"))))
  table <- coef(summary(glmmTMB::glmmTMB(as.formula(case$formula), d, family_of(case), weights = .weight)))$cond
  list(glmmTMB = of_table(wald(table[, 1], table[, 2], answers(case, d)$df)))
}
