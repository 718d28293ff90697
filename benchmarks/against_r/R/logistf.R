# Firth's logistic regression.
library(logistf)

firth <- function(case, d) {
  frame <- model.frame(as.formula(case$formula), d, weights = .weight, drop.unused.levels = TRUE)
  x <- model.matrix(terms(frame), frame)
  rows <- data.frame(y = as.numeric(model.response(frame)), w = model.weights(frame), x = I(x[, -1, drop = FALSE]))
  fit <- logistf(y ~ x, rows, weights = w, plcontrol = logistpl.control(maxit = 2000),
                 control = logistf.control(maxit = 2000, lconv = 1e-10, gconv = 1e-8, xconv = 1e-8))
  list(fit = fit, x = x, y = rows$y, w = rows$w)
}

# The figures at coefficients b. `step` is Fisher's on the penalised likelihood, and `criterion` minus twice that.
# `wald` is from the ordinary information, whereas logistf's errors count each row 1 + h times.
at <- function(b, x, y, w) {
  mean <- plogis(drop(x %*% b))
  parts <- qr(x * sqrt(w * mean * (1 - mean)), tol = 1e-12)
  covariance <- chol2inv(qr.R(parts))
  deviance_at <- function(mean) sum(binomial()$dev.resids(y, mean, w))
  c(list(wald = of_table(wald(b, errors(covariance)))), ask(
    estimate = b, coef = b, fitted = mean, deviance = deviance_at(mean), unit = errors(covariance),
    explained = 1 - deviance_at(mean) / deviance_at(rep(weighted.mean(y, w), length(y))),
    criterion = deviance_at(mean) - 2 * sum(log(abs(diag(qr.R(parts))))),
    step = covariance %*% crossprod(x, w * (y - mean) + rowSums(qr.Q(parts)^2) * (0.5 - mean))))
}

# The signed roots of the penalised likelihood ratios, at the maximum b. logistf's p-values round off below 1e-15.
ratios <- function(b, x, y, w) {
  sign(b) * sqrt(sapply(seq_along(b), function(j) {
    whole <- function(others) append(others, 0, j - 1)
    criterion <- function(others) tryCatch(min(at(whole(others), x, y, w)$criterion, 1e10), error = function(e) 1e10)
    scale <- at(b, x, y, w)$unit[-j]
    optim(0 * b[-j], criterion, method = "BFGS", control = list(parscale = scale, reltol = 1e-14, maxit = 2000, ndeps = 1e-4 + 0 * scale))$value
  }) - at(b, x, y, w)$criterion)
}

answers <- function(case, d) with(firth(case, d), {
  found <- at(coef(fit), x, y, w)
  c(found, of_rows(case, d, length(y)), ask(
    columns = ncol(x) - 1, size = ncol(x) - 1, edf = ncol(x) - 1, events = sum(y), error = errors(vcov(fit)), p = fit$prob,
    statistic = sign(coef(fit)) * sqrt(qchisq(fit$prob, 1, lower.tail = FALSE)),
    confint = if (all(abs(found$step) < 1e-3 * found$unit)) confint(fit)))  # a profile needs the maximum
})

# logistf can stall. This goes on from where it stopped.
evidence <- function(case, d) with(firth(case, d), {
  b <- coef(fit)
  for (round in 1:200) b <- b + at(b, x, y, w)$step / 2
  statistic <- ratios(b, x, y, w)
  list(refit = c(at(b, x, y, w), ask(statistic = statistic, p = 2 * pnorm(-abs(statistic)))))
})
