# Runs the examples of some of mgcv's help pages, and writes each model that they fit to a JSON file.
suppressMessages({library(mgcv); library(jsonlite)})
pdf(NULL)
found <- list()

# Stands in for gam, bam or gamm. It notes the call, and gam's fit of the same model by REML.
noting <- function(name, page) function(...) {
  caller <- parent.frame()
  original <- get(name, asNamespace("mgcv"))
  call <- match.call(original, sys.call(), envir = caller)
  own <- list(page = page, arguments = I(names(call)[-1]), method = call$method, select = isTRUE(call$select))
  if (!is.null(call$formula)) own$formula <- deparse1(call$formula)
  call[[1]] <- original
  result <- eval(call, caller)
  if (all(own$arguments %in% c("formula", "family", "data", "method", "select"))) {
    call[[1]] <- mgcv::gam
    call$method <- "REML"
    call$control <- gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9))
    fit <- eval(call, caller)
    data <- eval(call$data, caller)
    names <- all.vars(call$formula)
    own$table <- setNames(lapply(names, function(name) drop(eval(as.name(name), data, caller))), names)
    own$table <- own$table[lengths(own$table) == nrow(fit$model)]  # the others are options
    own$ordered <- lapply(Filter(is.factor, own$table), is.ordered)
    own <- c(own, list(family = fit$family$family, link = fit$family$link, eta = as.numeric(fit$linear.predictors),
                       edf = sum(fit$edf) - fit$nsdf))
  }
  found[[length(found) + 1]] <<- own
  result
}

pages <- tools::Rd_db("mgcv")
for (page in c("gam", "gam.models", "te", "factor.smooth")) {
  tools::Rd2ex(pages[[paste0(page, ".Rd")]], code <- tempfile(), commentDonttest = FALSE, commentDontrun = FALSE)
  scope <- list2env(sapply(c("gam", "bam", "gamm"), noting, page = page))
  set.seed(1)
  for (line in parse(code)) if (!grepl("^(plot|vis.gam|gam.check|persp|contour|title|for )", deparse(line)[1])) eval(line, scope)
}
write_json(found, commandArgs(TRUE)[1], auto_unbox = TRUE, digits = NA, null = "null")
