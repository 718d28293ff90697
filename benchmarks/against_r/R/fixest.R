# Absorbed effects. Every default that has changed between versions of fixest is spelt out.
library(fixest)
setFixest_nthreads(1)

# The conditional logit, with any second factor as dummies.
conditional <- function(case, d) {
  library(survival)
  sides <- trimws(strsplit(case$theirs, "[~|]")[[1]])
  factors <- gsub("(\\w+)\\^(\\w+)", "paste(\\1, \\2)", strsplit(sides[3], " \\+ ")[[1]])
  terms <- c(sides[2], sprintf("factor(%s)", factors[-1]), sprintf("strata(%s)", factors[1]))
  fit <- clogit(as.formula(paste(sides[1], "~", paste(terms, collapse = " + "))), d, eps = 1e-13, toler.chol = 1e-14)
  slopes <- !startsWith(names(coef(fit)), "factor(")
  ask(coef = coef(fit)[slopes], named_errors = errors(vcov(fit))[slopes], logLik = logLik(fit))
}

# CR2's errors and degrees of freedom from their definitions, for the first columns of x. The rows have one variance.
cr2 <- function(x, count, w, e, cluster) {
  parts <- qr(x * sqrt(w))
  x <- x[, parts$pivot[seq_len(parts$rank)], drop = FALSE]
  map <- solve(crossprod(x, w * x), t(w * x))
  left <- diag(nrow(x)) - x %*% map
  each <- lapply(split(seq_along(e), cluster, drop = TRUE), function(rows) {
    own <- eigen(tcrossprod(left[rows, , drop = FALSE]), symmetric = TRUE)
    root <- own$vectors %*% (ifelse(own$values > 1e-10, abs(own$values)^-0.5, 0) * t(own$vectors))
    adjusted <- map[seq_len(count), rows, drop = FALSE] %*% root
    list(score = adjusted %*% e[rows], form = adjusted %*% left[rows, , drop = FALSE])
  })
  df <- sapply(seq_len(count), function(j) {
    products <- crossprod(sapply(each, function(own) own$form[j, ]))
    sum(diag(products))^2 / sum(products^2)
  })
  list(error = sqrt(Reduce(`+`, lapply(each, function(own) drop(own$score)^2))), df = df)
}

answers <- function(case, d) {
  if (case$family == "binomial") return(conditional(case, d))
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
  dummies_of <- function(fit) do.call(cbind, lapply(fit$fixef_id, function(id) outer(id, unique(id), "==")))
  dummies <- dummies_of(fit)
  counted <- complete[obs(errors_from), ]
  ways <- counted[if (length(case$clusters)) case$clusters else case$clustered_on]
  fewest <- ways[[which.min(sapply(ways, function(id) length(unique(id))))]]
  e <- resid(errors_from, "response")
  root <- sqrt(counted$.weight * fitted(errors_from)^(case$family == "poisson"))
  x <- if (length(ways) == 1) cbind(model.matrix(errors_from), dummies_of(errors_from))
       else as.matrix(lm.wfit(dummies_of(errors_from) + 0, model.matrix(errors_from), root^2)$residuals)
  found <- if (case$family == "gaussian") cr2(x, nrow(table), counted$.weight, e, fewest)
           else cr2(x * root, nrow(table), 1, root * e / fitted(errors_from), fewest)
  if (length(ways) == 2) found <- list(error = table[, 2], df = if (length(unique(fewest)) < 20) found$df)
  printed <- c(of_table(if (length(found$df)) wald(table[, 1], found$error, found$df) else table), ask(df = found$df))
  rows <- of_rows(case, d, nrow(complete))
  rows$rows <- nobs(fit)
  c(rows, printed, ask(
    named_errors = table[, 2], columns = length(coef(fit)), size = length(coef(fit)), edf = length(coef(fit)) + qr(dummies + 0)$rank - 1,
    levels = fit$fixef_sizes, perfect_rows = nrow(complete) - nobs(fit), perfect_groups = sum(lengths(fit$fixef_removed)),
    clusters = length(unique(used[[case$clusters[1]]])),
    clusters_in_errors = length(unique(fewest)),
    events = sum(y), deviance = deviance_of(fit), explained = 1 - deviance_of(fit) / deviance(null),
    within = 1 - deviance_of(fit) / deviance_of(effects_only), coef = coef(fit), fitted = fitted(fit),
    logLik = if (!case$weighted) logLik(fit)))
}
