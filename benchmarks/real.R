# The seconds of glmnet's default path, and of its cross-validation: Rscript real.R FOLDER ROWS FAMILY GROUPED CV SPARSE
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
doubles <- function(name) readBin(file.path(given[1], name), "double", file.size(file.path(given[1], name)) / 8)
n <- as.integer(given[2]); family <- given[3]
x <- matrix(doubles("x.bin"), n); y <- doubles("y.bin")
if (given[6] == "True") x <- as(x, "CsparseMatrix")
if (family == "cox") y <- survival::Surv(y[1:n], y[n + 1:n])
if (family == "multinomial") y <- factor(y)
settings <- list(family = family, type.multinomial = if (given[4] == "True") "grouped" else "ungrouped")
if (family == "cox") settings$cox.ties <- "efron"

best <- function(fitter, ...) tryCatch({
  times <- c()
  while (!length(times) || (sum(times) < 1 && length(times) < 200) || (length(times) < 2 && times[1] < 2)) {
    started <- Sys.time()
    suppressWarnings(do.call(fitter, c(alist(x, y), settings, list(...))))
    times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
  }
  min(times)
}, error = function(e) NaN)
cat(best(glmnet), if (given[5] == "True") best(cv.glmnet, foldid = (seq_len(n) - 1) %% 10 + 1) else NaN)
