# What the scripts share. Each defines answers(case, d), and evidence(case, d) for the cases that differ.
library(splines)
tight <- glm.control(1e-13, 200)
errors <- function(covariance) sqrt(diag(as.matrix(covariance)))
evidence <- function(case, d) list()

# Each question is asked on its own, so that one that R cannot answer does not lose the others.
ask <- function(...) {
  frame <- parent.frame()
  found <- lapply(eval(substitute(alist(...))), function(question)
    tryCatch({ value <- as.numeric(eval(question, frame)); replace(value, is.na(value), NaN) }, error = function(e) NULL))
  Filter(length, found)
}

# Rows with the event, whatever their weights; or, of grouped trials, the successes.
events_in <- function(y, trials) if (all(y %in% 0:1)) sum(y) else sum(y * trials)

family_of <- function(case) do.call(case$family, as.list(case$link))

# The counts of a summary's first lines. It lists the gaps of four variables at most.
of_rows <- function(case, d, rows, formula = case$formula) {
  gaps <- colSums(is.na(d[intersect(all.vars(as.formula(formula)), names(d))]))
  ask(rows = rows, dropped = nrow(d) - rows, gaps = head(sort(gaps[gaps > 0], TRUE), 4))
}

of_table <- function(table) ask(estimate = table[, 1], error = table[, 2], statistic = table[, 3], p = table[, 4])

wald <- function(estimate, error, df = Inf) cbind(estimate, error, estimate / error, 2 * pt(-abs(estimate / error), df))

of_ratios <- function(estimate, error) {
  ask(ratio = exp(estimate), ratio_low = exp(estimate - qnorm(0.975) * error), ratio_high = exp(estimate + qnorm(0.975) * error))
}

# A table of coefficients without errors, a column for each model. Past 30 rows, those of zeros are only counted.
# A coefficient's gap is measured in `unit`, the size of one that moves the predictions by `spread`.
of_coefficients <- function(b, x, spread) {
  b <- as.matrix(b)
  shown <- nrow(b) <= 30 | rowSums(b != 0) > 0
  unit <- spread / apply(x, 2, sd)
  unit[!is.finite(unit)] <- 0
  if (nrow(b) > ncol(x)) unit <- c(spread + sum(abs(colMeans(x)) * unit), unit)
  ask(estimate = b[shown, ], zeros = sum(!shown), unit = rep(unit[shown] / 10, ncol(b)), columns = ncol(x))
}

# The largest partial log-likelihood that any risks could have, from which a Cox deviance is measured.
cox_saturated <- function(y, weights, ties, strata = 0) {
  dead <- y[, ncol(y)] == 1
  sum(tapply(weights[dead], paste(y[, ncol(y) - 1], strata)[dead], function(w) {
    left <- if (ties == "efron") 1 - (seq_along(w) - 1) / length(w) else 1
    -sum(w) * mean(log(sum(w) * left))
  }))
}

# For fits by size. `path(x, y)` gives the coefficients of each size, as columns, and the case says how one is chosen.
by_size <- function(case, d, path) {
  frame <- model.frame(as.formula(case$formula), d, drop.unused.levels = TRUE)
  x <- model.matrix(terms(frame), frame)[, -1, drop = FALSE]
  y <- model.response(frame)
  n <- length(y)
  with_null <- function(rows) cbind(c(mean(y[rows]), numeric(ncol(x))), path(x[rows, , drop = FALSE], y[rows]))
  b <- with_null(seq_len(n))
  rss <- colSums((y - cbind(1, x) %*% b)^2)
  size <- seq_along(rss) - 1
  found <- list()
  if (case$rule == "cv") {
    folds <- d[rownames(frame), "G"] %% 4
    mse <- sapply(0:3, function(k) colMeans((y[folds == k] - cbind(1, x[folds == k, ]) %*% with_null(folds != k))^2))
    share <- tabulate(folds + 1) / n
    cvm <- drop(mse %*% share)
    cvsd <- sqrt(drop((mse - cvm)^2 %*% share) / 3)
    at <- c(which.min(cvm), which(cvm <= min(cvm) + cvsd[which.min(cvm)])[1])
    found <- ask(cv_error = cvm[at], cv_se = cvsd[at], folds = 4)
  } else {
    at <- switch(case$rule, size = case$size + 1, bic = which.min(n * log(rss) + log(n) * size),
                 cp = which.min(rss / tail(rss / (n - size - 1), 1) + 2 * size))
  }
  c(found, of_rows(case, d, n), of_coefficients(b[, at], x, sd(y)), ask(
    size = size[at], edf = size[at], explained = 1 - rss[at] / rss[1], deviance = rss[at], fitted = cbind(1, x) %*% b[, at]))
}
