# Smooths, alone or beside random effects, by REML.
library(mgcv); library(survival)

gam_of <- function(case, d, formula = case$theirs, ...) {
  family <- switch(case$family, cox = cox.ph(), negbin = nb(), tw = tw(), tweedie = Tweedie(1.5, power(0)), family_of(case))
  if (isTRUE(case$precision)) family$ls <- function(y, w, n, scale)  # the saturated likelihood, and two derivatives
    colSums(ldTweedie(y, y, p = 1.5, phi = scale / w)[, 1:3] / cbind(1, w, w^2))
  if (case$family == "cox") d$.weight <- d$status
  gam(as.formula(formula), family, d, .weight, method = "REML", select = isTRUE(case$select),
      control = gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9)), ...)
}

# A test of fractional rank has two statistics, d and d1, by the sign of an eigenvector. mgcv averages their p-values,
# and prints d. This copy of its summary prints their mean.
summary_of_both_signs <- local({
  testStat <- mgcv:::testStat
  body(testStat)[[length(body(testStat))]]$stat <- quote((d + d1) / 2)
  summary <- summary.gam
  environment(summary) <- list2env(list(testStat = testStat), parent = asNamespace("mgcv"))
  summary
})

of_cox_gam <- function(fit, table) {
  y <- Surv(fit$y, fit$prior.weights)
  eta <- fit$linear.predictors
  deviances <- 2 * (cox_saturated(y, rep(1, nrow(y)), "breslow") - c(
    coxph(y ~ 1, ties = "breslow")$loglik, coxph(y ~ offset(eta), ties = "breslow")$loglik))
  c(of_ratios(table$p.table[, 1], table$p.table[, 2]), ask(
    events = sum(y[, 2]), concordance = concordance(y ~ eta, reverse = TRUE)$concordance,
    deviance = deviances[2], explained = 1 - deviances[2] / deviances[1]))
}

# A random term's standard deviation; or a random curve's, in its constant, its standardised line and the rest.
deviations <- function(s, fit) {
  variances <- fit$reml.scale / drop(sapply(s$S, diag) %*% fit$sp[s$first.sp:s$last.sp])
  if (is.null(s$flev)) return(sqrt(variances[1]))
  x <- fit$model[[s$base$term]] - mean(fit$model[[s$base$term]])
  root <- sweep(s$Xb, 2, sqrt(variances[seq_len(ncol(s$Xb))]), "*")
  of_lines <- rowSums((crossprod(cbind(1, x / sqrt(mean(x^2))), root) / length(x))^2)
  sqrt(c(of_lines, sum(root^2) / length(x) - sum(of_lines)))
}

of_gam <- function(fit, case, d) {
  table <- summary(fit)
  random <- vapply(fit$smooth, inherits, TRUE, c("random.effect", "fs.interaction"))
  edf <- vapply(fit$smooth, function(s) sum(fit$edf[s$first.para:s$last.para]), 1)
  levels <- vapply(fit$smooth[random], function(s) if (is.null(s$flev)) s$last.para - s$first.para + 1 else length(s$flev), 1)
  intercept <- case$family != "cox"
  link <- predict(fit, head(d[rownames(fit$model), ], 10), se.fit = TRUE)
  pearson <- if (intercept) sum(residuals(fit, "pearson")^2) / df.residual(fit)
  own <- if (!intercept) of_cox_gam(fit, table) else ask(
    pearson_dispersion = pearson, understated = sqrt(pearson), residual_edf = df.residual(fit), adjusted = table$r.sq,
    events = events_in(fit$y, fit$prior.weights), deviance = deviance(fit), explained = table$dev.expl, fitted = fitted(fit))
  # Beside a random intercept, the intercept alone is constant within groups, so it has their count less 1.
  df <- rep(if (fit$scale.estimated) df.residual(fit) else Inf, nrow(table$p.table))
  if (intercept && any(random)) df[1] <- levels - 1
  c(own, of_rows(case, d, nrow(fit$model)), of_table(wald(table$p.table[, 1], table$p.table[, 2], df)), ask(
    df = df,
    columns = fit$nsdf - intercept, size = fit$nsdf - intercept, smooths = sum(!random), edf = sum(fit$edf) - intercept,
    smooth_edf = edf[!random], smooth_statistic = table$s.table[!random, 3], smooth_p = table$s.table[!random, 4],
    mean_statistic = summary_of_both_signs(fit)$s.table[!random, 3],
    levels = levels, random_edf = edf[random], sigma = sqrt(fit$sig2),
    sd = as.numeric(unlist(lapply(fit$smooth[random], deviations, fit))),
    theta = if (case$family == "negbin") fit$family$getTheta(TRUE),
    power = if (case$family == "tw") fit$family$getTheta(TRUE) else 1.5, link_error = if (intercept) link$se.fit, residual_df = df.residual(fit),
    logLik = logLik(fit), AIC = AIC(fit), criterion = fit$gcv.ubre,
    # What the log-likelihood gains where the dispersion is glm's, from the deviance, and not REML's.
    dispersion_gain = if (case$family %in% c("Gamma", "inverse.gaussian"))
      with(fit, (aic - 2 * sum(edf) - family_of(case)$aic(y, 1, fitted.values, prior.weights, deviance)) / 2) else 0,
    AIC_range = AIC(fit) + 2 * (c(sum(fit$edf), sum(fit$edf1)) - sum(if (is.null(fit$edf2)) fit$edf else fit$edf2))))
}

answers <- function(case, d) of_gam(gam_of(case, d), case, d)

# REML can have several minima: `restart` is the lowest that mgcv finds from other starts.
# In `precision`, a Tweedie weight divides the dispersion, as in mgcv's other families.
evidence <- function(case, d) {
  first <- gam_of(case, d)
  fits <- lapply(c(1e-4, 1e-1, 1e3), function(sp) tryCatch(
    gam_of(case, d, in.out = list(sp = rep(sp, length(first$sp)), scale = first$sig2)), error = function(e) first))
  found <- list(restart = of_gam(fits[[which.min(vapply(fits, function(fit) fit$gcv.ubre, 1))]], case, d))
  if (isTRUE(case$shares_a_line)) {  # of the levels' straight parts, mgcv must now leave out the last
    setup <- gam_of(case, d, fit = FALSE)
    setup$X[, ncol(setup$X)] <- 0
    found$last_line <- of_gam(gam(G = setup, method = "REML", control = first$control), case, d)
  }
  if (case$family == "tweedie" && case$weighted) found$precision <- answers(c(case, precision = TRUE), d)
  found
}
