# R's answers for the cases in a folder: Rscript answers.R FOLDER
suppressMessages({library(MASS); library(survival); library(sandwich); library(glmnet); library(splines); library(jsonlite)})
folder <- commandArgs(TRUE)[1]
invisible(Sys.setlocale("LC_COLLATE", "C.UTF-8"))
if (capabilities("ICU")) icuSetCollate(locale = "en_US")
tight <- glm.control(1e-13, 200)
errors <- function(covariance) sqrt(diag(covariance))

# Each question is asked on its own, so that one that R cannot answer does not lose the others.
ask <- function(...) {
  frame <- parent.frame()
  found <- lapply(eval(substitute(alist(...))), function(question)
    tryCatch(as.numeric(suppressMessages(eval(question, frame))), error = function(e) NULL))
  Filter(Negate(is.null), found)
}

# The smaller model is on the larger one's rows, without its last term.
of_likelihood <- function(fit, case, d) {
  test <- if (case$family %in% c("gaussian", "Gamma", "quasipoisson")) "F" else "Chisq"
  ask(logLik = logLik(fit), AIC = AIC(fit), BIC = BIC(fit),
      drop1 = if (case$kind %in% c("lm", "binomial", "poisson")) rev(drop1(fit, test = test))[[1]][-1] else stop(),
      anova = {
        call <- update(fit, as.formula(case$smaller), evaluate = FALSE)
        d[!rownames(d) %in% rownames(model.frame(fit)), case$response] <- NA
        smaller <- eval(call, list(d = d), environment(formula(fit)))
        rev(if (case$kind %in% c("negbin", "polr", "coxph")) anova(smaller, fit) else anova(smaller, fit, test = test))[[1]][2]
      })
}

of_glm <- function(fit, case, d) {
  used <- d[rownames(model.frame(fit)), ]
  new <- head(used, 10)
  link <- predict(fit, new, se.fit = TRUE)
  t <- if (case$family %in% c("binomial", "poisson", "negbin")) Inf else fit$df.residual
  c(list(names = names(coef(fit))), of_likelihood(fit, case, d), ask(
    influence = cbind(hatvalues(fit), rstandard(fit), rstudent(fit), cooks.distance(fit)),
    coef = coef(fit), errors = coef(summary(fit))[, 2], p = coef(summary(fit))[, 4], fitted = fitted(fit),
    pearson = residuals(fit, "pearson"), deviance_residuals = residuals(fit, "deviance"),
    lower = link$fit - qt(0.975, t) * link$se.fit, terms = predict(fit, new, type = "terms"),
    robust = errors(vcovHC(fit, case$vcov)), clustered = errors(vcovCL(fit, cluster = used$G, type = "HC1")),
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
                Hess = TRUE, control = list(reltol = 1e-15, maxit = 5000))
  cuts <- length(fit$zeta)
  map <- rbind(cbind(back, matrix(0, ncol(x), cuts)), cbind(rep(1, cuts) %o% drop(colMeans(x) %*% back), diag(cuts)))
  errors(map %*% vcov(plain) %*% t(map))
}

answers <- function(case, d) {
  formula <- as.formula(case$formula)
  d$.weight <- if (case$weighted) d$W else rep(1, nrow(d))
  if (case$kind == "lm") return(of_glm(lm(formula, d, weights = .weight), case, d))
  if (case$kind == "negbin") return(of_glm(glm.nb(formula, d, weights = .weight, control = glm.control(1e-10, 200)), case, d))
  if (case$kind == "polr") {
    fit <- polr(formula, d, weights = .weight, Hess = TRUE, control = list(reltol = 1e-15, maxit = 5000))
    order <- c(length(coef(fit)) + seq_along(fit$zeta), seq_along(coef(fit)))
    return(c(of_likelihood(fit, case, d),
             ask(coef = c(fit$zeta, coef(fit)), errors = polr_errors(fit)[order], fitted = fitted(fit))))
  }
  if (case$kind == "coxph") {
    fit <- coxph(formula, d, weights = .weight, ties = case$ties, model = TRUE, eps = 1e-11, iter.max = 100)
    used <- d[rownames(model.frame(fit)), ]
    known <- !is.na(coef(fit))
    curve <- function() summary(survfit(fit, used[1, ]), times = case$time, extend = TRUE)
    return(c(of_likelihood(fit, case, d), ask(
      coef = coef(fit), errors = errors(vcov(fit))[known], martingale = residuals(fit),
      deviance_residuals = residuals(fit, "deviance", weighted = FALSE), C = fit$concordance[["concordance"]],
      C_error = fit$concordance[["std"]], zph = cox.zph(fit)$table[, "chisq"],
      clustered = errors(crossprod(as.matrix(residuals(fit, "dfbeta", collapse = used$G, weighted = TRUE))))[known],
      survival = with(curve(), c(surv, lower, upper)))))
  }
  if (case$kind != "glmnet") {
    family <- do.call(case$family, as.list(case$link))
    return(of_glm(glm(formula, family, d, weights = .weight, control = tight), case, d))
  }
  frame <- model.frame(formula, d, weights = .weight, drop.unused.levels = TRUE)
  x <- model.matrix(formula, frame)[, -1, drop = FALSE]
  y <- model.response(frame)
  if (case$family == "cox") y <- aeqSurv(y) else y <- as.numeric(y)
  shared <- list(x = x, y = y, family = case$family, weights = model.weights(frame), offset = model.offset(frame),
                 alpha = case$alpha, standardize = case$standardize, lambda = case$lambdas, thresh = 1e-16, maxit = 1e7)
  if (case$family == "cox") shared$cox.ties <- "breslow"
  fit <- do.call(glmnet, shared)
  folds <- d[rownames(frame), "G"] %% 4 + 1
  curve <- tryCatch(do.call(cv.glmnet, c(shared, list(foldid = folds))), error = function(e) NULL)
  ask(link = predict(fit, x, newoffset = model.offset(frame)), cvm = curve$cvm[[3]], cvsd = curve$cvsd[[3]])
}

found <- lapply(read_json(file.path(folder, "cases.json"), simplifyVector = TRUE, simplifyDataFrame = FALSE), function(case) {
  said <- character()
  d <- read.csv(file.path(folder, paste0(case$seed, ".csv")), stringsAsFactors = TRUE, na.strings = "", check.names = FALSE)
  own <- withCallingHandlers(
    tryCatch(answers(case, d), error = function(e) list(error = conditionMessage(e))),
    warning = function(w) { said <<- c(said, conditionMessage(w)); invokeRestart("muffleWarning") })
  c(own, list(warnings = paste(unique(said), collapse = "; ")))
})
write_json(found, file.path(folder, "answers.json"), digits = NA, na = "null")
