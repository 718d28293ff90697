# Principal components and partial least squares. pls does not scale unless asked, and then reports scaled slopes.
library(pls)
answers <- function(case, d) by_size(case, d, function(x, y) {
  fit <- mvr(y ~ x, method = c(pcr = "svdpc", pls = "oscorespls")[[case$solver]], scale = case$standardize)
  b <- matrix(coef(fit, seq_len(fit$ncomp), intercept = TRUE), ncol(x) + 1)
  if (case$standardize) b / c(1, fit$scale) else b
})
