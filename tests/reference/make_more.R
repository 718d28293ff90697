# Writes more.json and the R files of ../io. Run here: Rscript make_more.R
suppressMessages({library(glmnet); library(survival); library(splines); library(jsonlite)})
read <- function(name) read.csv(file.path("../../data", paste0(name, ".csv")))
birthwt <- transform(read("birthwt"), smoke = as.logical(smoke))
insurance <- read("insurance")
lung <- na.omit(read("lung")[c("time", "status", "age", "sex", "ph.ecog")])
diabetes <- read("diabetes")
tight <- list(thresh = 1e-16, maxit = 1e7)
exact <- glm.control(epsilon = 1e-13, maxit = 100)

classical <- function(fit) list(
  confint = unname(suppressMessages(confint(fit, level = 0.9))),
  default = unname(residuals(fit))[1:8],
  residuals = sapply(c("deviance", "pearson", "response"), function(type) unname(residuals(fit, type))[1:8], simplify = FALSE))

x <- model.matrix(~ age + sex + ph.ecog, lung)[, -1]
y <- Surv(lung$time, lung$status)
curves <- function(ties) {
  fit <- glmnet(x, y, "cox", lambda = c(0.1, 0.03), cox.ties = ties, control = tight)
  summary(survfit(fit, s = 0.03, x = x, y = y, newx = x[1:3, ]), times = c(11, 180, 365, 700))$surv
}
stratified <- coxph(Surv(time, status) ~ age + ph.ecog + strata(sex), lung, eps = 1e-11)
first <- lung[c(1, 7), ]

relaxed <- glmnet(as.matrix(diabetes[1:10]), diabetes$progression, lambda = c(20, 5, 1), relax = TRUE, control = tight)

birthwt$band <- factor(c("low", "mid", "high")[1 + (0:188) %% 3], c("low", "mid", "high"), ordered = TRUE)
design <- function(formula, contrasts = "treatment") {
  options(contrasts = c(paste0("contr.", contrasts), "contr.poly"))
  on.exit(options(contrasts = c("contr.treatment", "contr.poly")))
  found <- model.matrix(as.formula(formula), birthwt)
  list(formula = formula, contrasts = contrasts, columns = I(colnames(found)), values = unname(found[c(1, 50, 189), , drop = FALSE]))
}

writeLines(toJSON(digits = 12, auto_unbox = TRUE, list(
  lm = classical(lm(bwt ~ lwt + race, birthwt, weights = age)),
  binomial = classical(glm(low ~ lwt + race + smoke, binomial, birthwt, control = exact)),
  grouped = classical(glm(cbind(Claims, Holders - Claims) ~ Age, binomial, insurance, control = exact)),
  poisson = classical(glm(Claims ~ Age + offset(log(Holders)), poisson, insurance, control = exact)),
  gamma = classical(glm(bwt ~ lwt + smoke, Gamma("log"), birthwt, control = exact)),
  survival = list(efron = unname(curves("efron")), breslow = unname(curves("breslow"))),
  strata = list(
    coef = unname(coef(stratified)),
    martingale = unname(residuals(stratified))[1:8],
    deviance = unname(residuals(stratified, "deviance"))[1:8],
    survival = matrix(summary(survfit(stratified, first), times = c(180, 365))$surv, 2)),
  relaxed = lapply(c(0, 0.25), function(gamma) unname(as.matrix(coef(relaxed, gamma = gamma)))),
  designs = list(
    design("bwt ~ band * smoke"),
    design("bwt ~ race * smoke + band", "sum"),
    design("bwt ~ 0 + race:smoke + lwt/race", "sum"),
    design("bwt ~ cut(lwt, c(0, 110, 130, Inf)) + cut(age, c(-Inf, 20.55, Inf), right = FALSE)"),
    design("bwt ~ cut(lwt, quantile(lwt), include.lowest = TRUE) + I(band >= 'mid')"),
    design("bwt ~ I(race %in% c('black', 'other')) + I(-age^2 %% 7) + I(100000 * ftv) + I(race == ')')"),
    design("bwt ~ ns(age, knots = c(20, 25)) + bs(lwt, df = 5, intercept = TRUE) + scale(ftv, center = FALSE)"),
    design("bwt ~ factor(ui, labels = c('no', 'yes')) + as.numeric(band) + (age > 25):lwt"))
)), "more.json")

trial <- data.frame(
  dose = factor(c("low", "high", NA, "mid"), c("low", "mid", "high"), ordered = TRUE),
  site = factor(c("b", "a", "b", "a"), c("b", "a", "unused")),
  day = as.Date("2024-03-01") + c(0, 1, NA, 3), count = c(1L, NA, 3L, 4L), y = c(1.5, 2.25, NA, 4),
  ok = c(TRUE, NA, FALSE, TRUE), note = c("caf\u00e9", NA, "a b", "None"), row.names = paste0("r", 1:4))
other <- data.frame(x = 1:3)
saveRDS(trial, "../io/trial.rds")
save(trial, other, file = "../io/two.RData")
write.table(trial, "../io/write_table.txt", fileEncoding = "UTF-8")
write.csv2(trial, "../io/write_csv2.csv", fileEncoding = "UTF-8")
