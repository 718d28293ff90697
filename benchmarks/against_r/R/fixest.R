# Absorbed effects. Every default that has changed between versions of fixest is spelt out.
library(fixest)
setFixest_nthreads(1)

answers <- function(case, d) {
  fit_to <- function(formula, d, remove) {
    shared <- list(as.formula(formula), data = d, weights = ~.weight, fixef.rm = remove, fixef.tol = 1e-10, notes = FALSE)
    if (case$family == "gaussian") do.call(feols, shared)
    else do.call(feglm, c(shared, list(family = family_of(case), glm.tol = 1e-12, glm.iter = 200)))
  }
  complete <- d[complete.cases(d[intersect(all.vars(as.formula(case$formula)), names(d))]), ]
  fit <- fit_to(case$theirs, complete, "infinite_coef")  # singletons stay in the fit,
  errors_from <- fit_to(case$theirs, complete, "perfect_fit")  # but not in its errors
  used <- complete[obs(fit), ]
  y <- model.matrix(fit, type = "lhs")
  deviance_of <- function(fit) sum(family_of(case)$dev.resids(y, fitted(fit), used$.weight))
  offset <- if (grepl("offset(O)", case$theirs, fixed = TRUE)) "offset(O)" else "1"
  effects_only <- fit_to(sub("~.*\\|", paste("~", offset, "|"), case$theirs), used, "none")
  null <- glm(reformulate(offset, "y"), family_of(case), cbind(used["O"], y = y), used$.weight, control = tight)
  vcov <- if (length(case$clusters)) reformulate(case$clusters) else "iid"
  # As glm with dummies, a known dispersion takes no small-sample factor. Two-way clusters are counted as by vcovCL.
  small <- ssc(K.adj = case$family == "gaussian" || length(case$clusters) > 0, K.fixef = "nonnested", G.df = "conventional")
  table <- coeftable(errors_from, vcov = vcov, ssc = small)
  dummies <- do.call(cbind, lapply(fit$fixef_id, function(id) outer(id, unique(id), "==")))
  rows <- of_rows(case, d, nrow(complete))
  rows$rows <- nobs(fit)
  c(rows, of_table(table), ask(
    columns = length(coef(fit)), size = length(coef(fit)), edf = length(coef(fit)) + qr(dummies + 0)$rank - 1,
    levels = fit$fixef_sizes, perfect_rows = nrow(complete) - nobs(fit), perfect_groups = sum(lengths(fit$fixef_removed)),
    clusters = length(unique(used[[case$clusters[1]]])),
    clusters_in_errors = min(sapply(complete[obs(errors_from), case$clusters, drop = FALSE], function(id) length(unique(id)))),
    events = sum(y), deviance = deviance_of(fit), explained = 1 - deviance_of(fit) / deviance(null),
    within = 1 - deviance_of(fit) / deviance_of(effects_only), coef = coef(fit), fitted = fitted(fit),
    logLik = if (!case$weighted) logLik(fit)))
}
