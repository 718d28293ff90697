# Time glmnet or gglasso on one problem: Rscript contender.R FOLDER SOLVER JOB. Arrays travel as raw doubles.
arguments <- commandArgs(TRUE)
folder <- arguments[1]; solver <- arguments[2]; task <- arguments[3]
if (!requireNamespace(solver, quietly = TRUE)) quit(status = 3)
doubles <- function(name) readBin(file.path(folder, name), "double", file.size(file.path(folder, name)) / 8)
case <- read.dcf(file.path(folder, "case.dcf"))[1, ]
n <- as.integer(case[["n"]]); p <- as.integer(case[["p"]]); group <- as.integer(case[["group"]])
family <- case[["family"]]
if (family == "huber" || (group > 1) != (solver == "gglasso")) quit(status = 4)

y <- doubles("y.bin")
if (family == "cox") y <- survival::Surv(y[1:n], y[n + 1:n])
if (family == "multinomial") y <- factor(y)
design <- function() x
if (nzchar(case[["formula"]])) {
  table <- read.csv(file.path(folder, "table.csv"), stringsAsFactors = TRUE)
  design <- function() Matrix::sparse.model.matrix(as.formula(case[["formula"]]), table)[, -1]
} else if (as.numeric(case[["density"]]) < 1) {
  x <- Matrix::sparseMatrix(doubles("i.bin") + 1, doubles("j.bin") + 1, x = doubles("x.bin"), dims = c(n, p))
} else {
  x <- matrix(doubles("x.bin"), n)
}

settings <- list(family = family, alpha = as.numeric(case[["alpha"]]))
if (family == "cox") settings$cox.ties <- "efron"
if (solver == "gglasso") settings <- list(group = (seq_len(p) - 1) %/% group + 1, lambda = doubles("lambdas.bin"))
if (task == "cv") settings$foldid <- (seq_len(n) - 1) %% 10 + 1
fitter <- getExportedValue(solver, paste0(if (task == "cv") "cv.", solver))
job <- function() suppressWarnings(do.call(fitter, c(alist(design(), y), settings)))

resident <- function(field) 1024 * as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE)))
times <- c()
while (!length(times) || (sum(times) < 2 && length(times) < 200) || (length(times) < 2 && times[1] < 5)) {
  started <- Sys.time()
  fit <- job()
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}
found <- min(times)
if (task == "path") {
  peak <- NaN
  if (min(times) < 5 && file.exists("/proc/self/clear_refs")) {
    invisible(gc())
    cat("5", file = "/proc/self/clear_refs")
    before <- resident("VmRSS")
    job()
    peak <- resident("VmHWM") - before
  }
  betas <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  intercepts <- if (solver == "gglasso") fit$b0 else fit$a0
  if (is.null(intercepts)) intercepts <- 0 * fit$lambda
  found <- c(found, peak, length(fit$lambda), length(betas), fit$lambda, intercepts, unlist(lapply(betas, as.matrix)))
}
writeBin(unname(found), file.path(folder, paste0(solver, "-", task, ".bin")))
