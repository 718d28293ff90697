# The elastic net at three lambdas, and its cross-validation on four given folds.
library(glmnet); library(survival)

inputs <- function(case, d) {
  frame <- model.frame(as.formula(case$formula), d, weights = .weight, drop.unused.levels = TRUE)
  y <- model.response(frame)
  found <- list(x = model.matrix(terms(frame), frame)[, -1, drop = FALSE], y = if (case$family == "cox") aeqSurv(y) else as.numeric(y),
                family = case$family, weights = model.weights(frame), offset = model.offset(frame), alpha = case$alpha,
                standardize = case$standardize, lambda = case$lambdas, thresh = 1e-16, maxit = 1e7)
  if (case$family == "cox") found$cox.ties <- "breslow"
  structure(found, folds = d[rownames(frame), "G"] %% 4 + 1)
}

# The trace of the hat matrix of the columns in the model, under the ridge's part of the penalty.
hat_trace <- function(given, slopes, eta, strength) with(given, {
  x <- x[, slopes != 0, drop = FALSE]
  if (alpha == 1 || !ncol(x)) return(ncol(x))
  centred <- function(x, w) sweep(x, 2, colSums(x * w) / sum(w))
  variance <- function(x) colSums(centred(x, weights)^2 * weights) / sum(weights)
  if (standardize) x <- sweep(x, 2, sqrt(variance(x)), "/")
  if (family == "cox") {
    information <- Reduce(`+`, lapply(which(y[, ncol(y)] == 1), function(i) {
      time <- y[i, ncol(y) - 1]
      risk <- weights * exp(eta - max(eta)) * (y[, ncol(y) - 1] >= time & (ncol(y) == 2 | y[, 1] < time))
      weights[i] * crossprod(centred(x, risk) * sqrt(risk / sum(risk)))
    }))
  } else {
    curvature <- weights * get(family)()$mu.eta(eta)
    information <- crossprod(centred(x, curvature) * sqrt(curvature))
  }
  ridge <- sum(weights) * strength * (1 - alpha) / if (family == "gaussian") sqrt(variance(cbind(y))) else 1
  values <- eigen(information, TRUE, TRUE)$values
  sum(values / (values + ridge))
})

answers <- function(case, d) {
  given <- inputs(case, d)
  fit <- do.call(glmnet, given)
  link <- predict(fit, given$x, newoffset = given$offset)
  curve <- do.call(cv.glmnet, c(given, list(foldid = attr(given, "folds"))))
  stopifnot("glmnet stops short of the last lambda" = length(fit$lambda) == 3)
  at <- curve$index[, 1]
  cox <- case$family == "cox"
  deviances <- if (cox) apply(cbind(if (is.null(given$offset)) 0 else given$offset, link), 2, function(eta) with(given,
    2 * (cox_saturated(y, weights, "breslow") - coxph(y ~ offset(eta), weights = weights, ties = "breslow")$loglik)))
  else c(fit$nulldev, deviance(fit))
  c(of_rows(case, d, nrow(given$x)), of_coefficients(coef(fit)[, at], given$x, if (case$family == "gaussian") sd(given$y) else 1), ask(
    link = link, cvm = curve$cvm[[3]], cvsd = curve$cvsd[[3]], alpha = case$alpha, folds = 4, lambda = case$lambdas[at],
    events = with(given, sum(if (cox) y[, ncol(y)] else y)), size = fit$df[at],
    edf = sapply(at, function(k) hat_trace(given, fit$beta[, k], link[, k], case$lambdas[k])),
    explained = 1 - deviances[at + 1] / deviances[1], deviance = deviances[at + 1], cv_error = curve$cvm[at], cv_se = curve$cvsd[at]))
}

# How many columns are aliased in all the rows, and then without each fold.
evidence <- function(case, d) {
  given <- inputs(case, d)
  ask(lost_rank = sapply(0:4, function(fold) {
    x <- given$x[attr(given, "folds") != fold, , drop = FALSE]
    x <- x[, apply(x, 2, sd) > 0, drop = FALSE]
    ncol(x) - qr(scale(x))$rank
  }))
}
