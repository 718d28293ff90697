# Unpenalised fits: lm, glm, glm.nb, polr and coxph.
library(MASS); library(survival); library(sandwich)

# The smaller model is on the larger one's rows, without its last term.
of_likelihood <- function(fit, case, d) {
  test <- if (case$family %in% c("gaussian", "Gamma", "quasipoisson")) "F" else "Chisq"
  ask(logLik = logLik(fit), AIC = AIC(fit), BIC = BIC(fit),
      drop1 = if (case$kind %in% c("lm", "binomial", "poisson")) rev(drop1(fit, test = test))[[1]][-1] else stop(),
      anova = {
        call <- update(fit, as.formula(case$smaller), evaluate = FALSE)
        d[!rownames(d) %in% rownames(model.frame(fit)), case$response] <- NA
        call$start <- call$init <- NULL
        smaller <- eval(call, list(d = d), environment(formula(fit)))
        if (case$kind == "polr") {  # its own start can lead it astray, so it also starts from no effects
          call$start <- c(0 * coef(smaller), seq_along(fit$zeta))
          again <- tryCatch(eval(call, list(d = d), environment(formula(fit))), error = function(e) smaller)
          if (deviance(again) < deviance(smaller)) smaller <- again
        }
        rev(if (case$kind %in% c("negbin", "polr", "coxph")) anova(smaller, fit) else anova(smaller, fit, test = test))[[1]][2]
      })
}

of_glm <- function(fit, case, d) {
  used <- d[rownames(model.frame(fit)), ]
  new <- head(used, 10)
  link <- predict(fit, new, se.fit = TRUE)
  # An older summary.lm counts the offset as explained, and glm's refit of the null model can diverge.
  told <- summary(if (case$kind == "lm" && !is.null(fit$offset))
    modifyList(fit, list(fitted.values = fitted(fit) - fit$offset, offset = NULL)) else fit)
  if (case$kind != "lm") told$null.deviance <- glm.fit(
    rep(1, nrow(used)), fit$y, fit$prior.weights, offset = fit$offset, family = family(fit), control = tight)$deviance
  table <- coef(told)[match(names(coef(fit)), rownames(coef(told))), , drop = FALSE]
  pearson <- sum(residuals(fit, "pearson")^2) / fit$df.residual
  printed <- if (case$kind == "lm") with(told, ask(
    quartiles = quantile(residuals), sigma = sigma, explained = r.squared, adjusted = adj.r.squared, F = fstatistic[1],
    model_df = fstatistic[2], F_p = pf(fstatistic[1], fstatistic[2], fstatistic[3], lower.tail = FALSE)))
  else with(told, ask(pearson_dispersion = pearson, understated = sqrt(pearson), dispersion = dispersion,
                      null_deviance = null.deviance, null_df = df.null, deviance = deviance,
                      printed_AIC = aic, events = events_in(fit$y, fit$prior.weights), explained = 1 - deviance / null.deviance))
  t <- if (case$family %in% c("binomial", "poisson", "negbin")) Inf else fit$df.residual
  c(list(names = names(coef(fit))), printed, of_table(table), of_rows(case, d, nrow(used)), of_likelihood(fit, case, d), ask(
    columns = nrow(table) - 1, aliased = sum(told$aliased), residual_df = fit$df.residual, size = fit$rank - 1, edf = fit$rank - 1,
    influence = cbind(hatvalues(fit), rstandard(fit), rstudent(fit), cooks.distance(fit)),
    coef = coef(fit), errors = coef(summary(fit))[, 2], p_values = coef(summary(fit))[, 4], fitted = fitted(fit),
    pearson = residuals(fit, "pearson"), deviance_residuals = residuals(fit, "deviance"),
    lower = link$fit - qt(0.975, t) * link$se.fit, terms = predict(fit, new, type = "terms"),
    robust = errors(vcovHC(fit, case$vcov)), criterion = if (case$kind == "negbin") -logLik(fit) else deviance(fit), clustered = errors(vcovCL(fit, cluster = used$G, type = "HC1")),
    confint = if (case$seed %% 5 == 0 || case$kind == "lm") confint(fit) else stop(), theta = fit$theta[[1]]))
}

# polr's Hessian is by finite differences, which fail on columns of unlike scales. This refits on orthonormal ones.
polr_errors <- function(fit) {
  frame <- model.frame(fit)
  x <- model.matrix(terms(fit), frame)[, names(coef(fit)), drop = FALSE]
  centred <- scale(x, scale = FALSE)
  back <- solve(qr.R(qr(centred))) * sqrt(nrow(x))
  shift <- if (is.null(model.offset(frame))) numeric(nrow(x)) else model.offset(frame)
  plain <- polr(model.response(frame) ~ I(centred %*% back) + offset(shift), weights = model.weights(frame),
                start = c(solve(back, coef(fit)), fit$zeta - sum(colMeans(x) * coef(fit))),
                Hess = TRUE, control = list(reltol = 1e-15, maxit = 5000))
  cuts <- length(fit$zeta)
  map <- rbind(cbind(back, matrix(0, ncol(x), cuts)), cbind(rep(1, cuts) %o% drop(colMeans(x) %*% back), diag(cuts)))
  errors(map %*% vcov(plain) %*% t(map))
}

# Where finite differences fail even so: the exact information at polr's estimates, with the cut points first.
exact_polr <- function(fit) {
  frame <- model.frame(fit)
  x <- model.matrix(terms(fit), frame)[, names(coef(fit)), drop = FALSE]
  y <- as.integer(model.response(frame))
  w <- model.weights(frame)
  sides <- lapply(0:1, function(below) {
    end <- c(-Inf, fit$zeta, Inf)[y + 1 - below] - fit$lp
    list(rows = cbind(outer(y - below, seq_along(fit$zeta), "=="), -x), cdf = plogis(end), density = dlogis(end))
  })
  chance <- sides[[1]]$cdf - sides[[2]]$cdf
  score <- lapply(sides, function(side) with(side, rows * density / chance))
  bend <- lapply(sides, function(side) with(side, crossprod(rows * w * density * (1 - 2 * cdf) / chance, rows)))
  se <- errors(solve(crossprod((score[[1]] - score[[2]]) * sqrt(w)) - bend[[1]] + bend[[2]], tol = 0))
  c(of_table(wald(c(fit$zeta, coef(fit)), se)), ask(errors = se))
}

of_polr <- function(fit, case, d) {
  frame <- model.frame(fit)
  y <- model.response(frame)
  shift <- if (is.null(model.offset(frame))) numeric(nrow(frame)) else model.offset(frame)
  null <- polr(y ~ offset(shift), weights = model.weights(frame), start = qlogis(head(cumsum(table(y)), -1) / length(y)),
               control = list(reltol = 1e-15, maxit = 5000))
  names <- c(names(fit$zeta), colnames(model.matrix(terms(fit), frame))[-1])
  b <- c(fit$zeta, coef(fit))
  se <- tryCatch(polr_errors(fit)[c(length(coef(fit)) + seq_along(fit$zeta), seq_along(coef(fit)))], error = function(e) b * NaN)
  c(of_likelihood(fit, case, d), of_rows(case, d, nrow(frame)), of_table(wald(b, se)[match(names, names(b)), ]), list(exact = tryCatch(exact_polr(fit), error = function(e) list())), ask(
    criterion = deviance(fit), coef = b[names], errors = se, fitted = fitted(fit), columns = length(names) - length(fit$zeta), aliased = length(names) - length(b),
    size = sum(abs(coef(fit)) > 1e-10), edf = length(coef(fit)), deviance = deviance(fit), explained = 1 - deviance(fit) / deviance(null)))
}

of_coxph <- function(fit, case, d) {
  used <- d[rownames(model.frame(fit)), ]
  known <- !is.na(coef(fit))
  se <- ifelse(known, errors(vcov(fit)), NA)
  told <- summary(fit)
  deviances <- 2 * (cox_saturated(fit$y, used$.weight, case$ties, if (grepl("strata", case$formula)) used$S else 0) - fit$loglik)
  curve <- function() summary(survfit(fit, used[1, ]), times = case$time, extend = TRUE)
  c(of_likelihood(fit, case, d), of_rows(case, d, fit$n), of_table(wald(coef(fit), se)), of_ratios(coef(fit), se), ask(
    columns = length(known), aliased = sum(!known), events = fit$nevent, size = sum(known), edf = sum(known),
    LR = told$logtest[1], model_df = told$logtest[2], LR_p = told$logtest[3], concordance = told$concordance[1],
    deviance = deviances[2], explained = 1 - deviances[2] / deviances[1],
    criterion = deviances[2], coef = coef(fit), errors = se[known], martingale = residuals(fit),
    deviance_residuals = residuals(fit, "deviance", weighted = FALSE), C = fit$concordance[["concordance"]],
    C_error = fit$concordance[["std"]], zph = cox.zph(fit)$table[, "chisq"],
    clustered = errors(crossprod(as.matrix(residuals(fit, "dfbeta", collapse = used$G, weighted = TRUE))))[known],
    survival = with(curve(), c(surv, lower, upper))))
}

# With `start`, R goes on from our estimates to an optimum of its own.
fit_of <- function(case, d) {
  formula <- as.formula(case$formula)
  family <- if (case$kind %in% c("binomial", "poisson", "Gamma", "quasipoisson")) family_of(case)
  if (length(case$start)) return(switch(case$kind,
    negbin = glm.nb(formula, d, weights = .weight, control = glm.control(1e-10, 200), start = case$start, init.theta = case$theta),
    polr = polr(formula, d, weights = .weight, Hess = TRUE, control = list(reltol = 1e-15, maxit = 5000), start = case$start),
    coxph = coxph(formula, d, weights = .weight, ties = case$ties, model = TRUE, eps = 1e-11, iter.max = 100, init = case$start),
    glm(formula, family, d, weights = .weight, control = tight, start = case$start)))
  switch(case$kind,
    lm = lm(formula, d, weights = .weight),
    negbin = glm.nb(formula, d, weights = .weight, control = glm.control(1e-10, 200)),
    polr = polr(formula, d, weights = .weight, Hess = TRUE, control = list(reltol = 1e-15, maxit = 5000)),
    coxph = coxph(formula, d, weights = .weight, ties = case$ties, model = TRUE, eps = 1e-11, iter.max = 100),
    glm(formula, family, d, weights = .weight, control = tight))
}

answers <- function(case, d) switch(case$kind, polr = of_polr, coxph = of_coxph, of_glm)(fit_of(case, d), case, d)

# The first row's survival, from risks relative to its own. survfit's are relative to the mean's, and can underflow.
first_survival <- function(fit, case, w, strata) {
  y <- fit$y
  stop <- y[, ncol(y) - 1]
  own <- strata == strata[1]
  risk <- w * exp(fit$linear.predictors - fit$linear.predictors[1])
  exp(-sum(vapply(unique(stop[own & y[, ncol(y)] == 1 & stop <= case$time]), function(time) {
    dead <- own & stop == time & y[, ncol(y)] == 1
    gone <- if (case$ties == "efron") (seq_len(sum(dead)) - 1) / sum(dead) else 0
    sum(w[dead]) * mean(1 / (sum(risk[own & stop >= time & (ncol(y) == 2 | y[, 1] < time)]) - gone * sum(risk[dead])))
  }, 1)))
}

# The design and the response, from which separation can be proved; a refit; and the Poisson limit of glm.nb.
evidence <- function(case, d) {
  refit <- if (length(case$start)) tryCatch(answers(case, d), error = function(e) NULL)
  case$start <- NULL
  formula <- as.formula(case$formula)
  frame <- model.frame(formula, d, weights = .weight, drop.unused.levels = TRUE)
  x <- if (case$kind == "coxph") model.matrix(fit_of(case, d)) else model.matrix(terms(frame), frame)
  y <- model.response(frame)
  used <- d[rownames(frame), ]
  found <- list(x = unname(x[, , drop = FALSE]), y = if (case$kind == "coxph") unname(unclass(aeqSurv(y))[, ]) else as.numeric(y),
                term = if (case$kind != "coxph") attr(x, "assign"), G = used$G, strata = used$S * grepl("strata", case$formula))
  found$refit <- refit
  if (case$kind == "coxph") found$survival <- first_survival(fit_of(case, d), case, used$.weight, found$strata)
  if (case$kind == "negbin") {
    limit <- glm(formula, poisson, d, weights = .weight, control = tight)
    found$poisson <- of_glm(limit, case, d)
    # rstudent scales by the deviance in every family but the binomial and the Poisson.
    found$poisson$influence[2 * nrow(x) + seq_len(nrow(x))] <- rstudent(limit) / influence(limit)$sigma
    d[!rownames(d) %in% rownames(frame), case$response] <- NA
    formula <- update(formula, case$smaller)
    smaller <- glm(formula, poisson, d, weights = .weight, control = tight)
    free <- tryCatch(glm.nb(formula, d, weights = .weight), error = function(e) smaller)
    best <- if (length(free$theta) && free$theta < 1e4) max(logLik(free), logLik(smaller)) else logLik(smaller)
    found$poisson$anova <- pchisq(2 * c(logLik(limit) - best), limit$rank - smaller$rank, lower.tail = FALSE)
    # The slope of the log-likelihood in 1 / theta at 0. Where it is negative, the Poisson fit is a maximum.
    found$overdispersion <- sum(used$.weight * ((y - fitted(limit))^2 - y)) / 2
    found$poisson <- within(found$poisson, { theta <- Inf; printed_AIC <- AIC <- AIC + 2; BIC <- BIC + log(rows) })
    if (is.null(refit) && found$overdispersion < 0) found$refit <- found$poisson  # glm.nb can fail on the way there
  }
  found
}
