# Average effects, with t where the dispersion is estimated, and with ratios tested on the log scale.
library(marginaleffects)

answers <- function(case, d) {
  formula <- as.formula(case$formula)
  smooth <- grepl("\\bs\\(", case$formula)
  fit <- if (smooth) mgcv::gam(formula, family_of(case), d, .weight, method = "REML", control = list(newton = list(conv.tol = 1e-9)))
         else glm(formula, family_of(case), d, .weight, control = tight, start = case$start)
  used <- d[rownames(model.frame(fit)), ]
  df <- if (case$family %in% c("binomial", "poisson")) Inf else df.residual(fit)
  shared <- list(fit, newdata = used, variables = case$variable, wts = ".weight", df = df, numderiv = "fdcenter")
  shared$by <- c(if (case$average == "predictions") case$variable, case$by)
  if (case$average == "predictions") {  # every row at every level
    shared$newdata <- do.call(rbind, lapply(sort(unique(used[[case$variable]])), function(level) replace(used, case$variable, list(level))))
    shared$variables <- NULL
  }
  if (case$average == "ratio") shared$comparison <- "lnratioavg"
  found <- do.call(paste0("avg_", sub("ratio", "comparisons", case$average)), shared)
  found <- as.data.frame(found)
  found <- found[do.call(order, unname(found[intersect(c("contrast", shared$by), names(found))])), ]
  back <- if (case$average == "ratio") exp else identity
  c(of_rows(case, d, nrow(used)), with(found, ask(
    criterion = deviance(fit), columns = (if (smooth) fit$nsdf else length(coef(fit))) - 1, smooths = length(fit$smooth), events = sum(fit$y),
    estimate = back(estimate), error = std.error * if (case$average == "ratio") exp(estimate) else 1, p = p.value,
    interval = back(rbind(conf.low, conf.high)))))
}

# glm goes on from our estimates to an optimum of its own.
evidence <- function(case, d) list(refit = answers(case, d))
