# Writes competing.json and limits.json. Run it from the root of the project, with survival 3.5-3.
library(survival); library(jsonlite)
d <- read.csv("data/mgus2.csv", stringsAsFactors = TRUE)
d$time <- ifelse(d$pstat == 1, d$ptime, d$futime)
d$status <- factor(ifelse(d$pstat == 1, 1, 2 * d$death), 0:2, c("censored", "pcm", "death"))
d <- d[!is.na(d$mspike), ]
new <- data.frame(age = c(60, 80), sex = c("F", "M"), mspike = c(0.5, 2))
write_json(lapply(list(c("pcm", "efron"), c("death", "efron"), c("pcm", "breslow")), function(case) {
  rows <- finegray(Surv(time, status) ~ ., d, etype = case[1])
  fit <- coxph(Surv(fgstart, fgstop, fgstatus) ~ age + sex + mspike, rows, fgwt, ties = case[2], cluster = id, eps = 1e-11)
  list(data = "mgus2", name = paste(case, collapse = " "), cause = case[1], ties = case[2], coef = unname(coef(fit)),
       errors = unname(sqrt(diag(vcov(fit)))), logLik = fit$loglik[2],
       risk = unname(1 - summary(survfit(fit, new), times = c(1, 60, 240))$surv),
       incidence = summary(survfit(Surv(time, status) ~ 1, d), times = 120)$pstate[match(case[1], levels(d$status))])
}), "tests/reference/competing.json", auto_unbox = TRUE, digits = 10)

limits <- function(name, formula, times, weights = NULL, ties = "efron") {
  d <- read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
  d$w <- (1 + seq_len(nrow(d)) %% 3) / if (is.null(weights)) 1 + seq_len(nrow(d)) %% 3 else weights
  fit <- coxph(as.formula(formula), d, w, ties = ties, model = TRUE, eps = 1e-11)
  each <- lapply(c(1, 7), function(row) {
    found <- summary(survfit(fit, d[row, ], conf.int = 0.9), times = times)
    cbind(found$surv, found$lower, found$upper)
  })
  list(data = name, formula = formula, times = times, weights = weights, ties = ties, limits = do.call(rbind, each))
}
write_json(list(
  limits("lung", "Surv(time, status) ~ age + sex", c(1, 11, 365, 800)),
  limits("lung", "Surv(time, status) ~ age + ph.ecog + strata(sex)", c(5, 100, 700), weights = 1),
  limits("lung", "Surv(time, status) ~ age + strata(sex) + offset(ph.karno / 100)", c(100, 700), ties = "breslow"),
  limits("lung", "Surv(time, status) ~ age", c(100, 700), weights = 2),
  limits("heart", "Surv(start, stop, event) ~ age + transplant + cluster(id)", c(2, 50, 1000))
), "tests/reference/limits.json", auto_unbox = TRUE, digits = 10, null = "null")
