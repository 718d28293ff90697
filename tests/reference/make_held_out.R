# Writes held_out.json. Run it from the repository's root. Each Cox model is refitted in five folds, dealt by row.
suppressMessages({library(survival); library(jsonlite)})
lung <- na.omit(read.csv("data/lung.csv")[c("time", "status", "age", "sex", "ph.ecog", "wt.loss")])
lung$w <- 1 + seq_len(nrow(lung)) %% 3 / 2
lung$inst <- seq_len(nrow(lung)) %% 23
heart <- read.csv("data/heart.csv")
mgus <- read.csv("data/mgus2.csv")

# As penreg's held-out linear predictors, these are relative to the mean row.
held_out <- function(formula, data, columns, w = rep(1, nrow(data))) {
  data$weight <- w
  fold <- seq_len(nrow(data)) %% 5
  x <- model.matrix(columns, data)[, -1]
  x <- sweep(x, 2, colSums(x * w) / sum(w))
  score <- numeric(nrow(data))
  for (k in 0:4) score[fold == k] <- x[fold == k, ] %*% coef(coxph(formula, data[fold != k, ], weights = weight))
  score
}
thirds <- function(score) cut(score, c(-Inf, quantile(score, 1:2 / 3), Inf), labels = FALSE)

columns <- ~ age + sex + ph.ecog + wt.loss
plain <- Surv(time, status) ~ age + sex + ph.ecog + wt.loss
lung$score <- held_out(plain, lung, columns)
lung$group <- thirds(lung$score)
curves <- summary(survfit(Surv(time, status) ~ group, lung), times = c(0, 200, 400, 600))

# The AUC at one year: cases are weighted by the inverse of survfit's chance of being uncensored just before the event.
# An event comes before a censoring at the same time.
dead <- lung$status == max(lung$status)
censoring <- survfit(Surv(lung$time - 0.25 * dead, !dead) ~ 1)
uncensored <- stepfun(censoring$time, c(1, censoring$surv))
cases <- which(dead & lung$time <= 365)
controls <- setdiff(which(lung$time >= 365), cases)
wins <- outer(lung$score[cases], lung$score[controls], function(a, b) (a > b) + (a == b) / 2)
auc <- weighted.mean(rowMeans(wins), 1 / uncensored(lung$time[cases] - 0.5))

lung$in_strata <- thirds(held_out(Surv(time, status) ~ age + ph.ecog + wt.loss + strata(sex), lung, ~ age + ph.ecog + wt.loss))
lung$weighted <- thirds(held_out(plain, lung, columns, lung$w))
heart$group <- thirds(held_out(Surv(start, stop, event) ~ age + year + surgery, heart, ~ age + year + surgery))

mgus$first <- factor(ifelse(mgus$pstat == 1, 1, 2 * mgus$death), 0:2)
mgus$group <- thirds(mgus$age)
incidence <- summary(survfit(Surv(ptime, first) ~ group, mgus), times = c(60, 120))

write_json(list(
  score = lung$score, survival = matrix(curves$surv, 3, byrow = TRUE), at_risk = curves$n.risk, auc = auc,
  log_rank = survdiff(Surv(time, status) ~ group, lung)$chisq,
  stratified = survdiff(Surv(time, status) ~ in_strata + strata(sex), lung)$chisq,
  weighted = c(coxph(Surv(time, status) ~ factor(weighted), lung, w, ties = "breslow", robust = TRUE)$rscore),
  clustered = c(coxph(Surv(time, status) ~ factor(group) + cluster(inst), lung, ties = "breslow")$rscore),
  start_stop = c(coxph(Surv(start, stop, event) ~ factor(group) + cluster(id), heart, ties = "breslow")$rscore),
  incidence = matrix(incidence$pstate[, 3], 3, byrow = TRUE),
  cause_specific = survdiff(Surv(ptime, first == 2) ~ group, mgus)$chisq
), "tests/reference/held_out.json", digits = 10, auto_unbox = TRUE)
