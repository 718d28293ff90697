# Best subsets, and forward and backward selection.
answers <- function(case, d) by_size(case, d, function(x, y) {
  search <- leaps::regsubsets(x, y, nvmax = ncol(x), method = case$solver)
  sapply(seq_len(ncol(x)), function(size) {
    chosen <- coef(search, size)
    replace(numeric(ncol(x) + 1), match(names(chosen), c("(Intercept)", colnames(x))), chosen)
  })
})
