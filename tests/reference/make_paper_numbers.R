# Writes paper_numbers.json. Run it from the root of the project, with survival, MASS, sandwich and mice.
library(survival); library(MASS); library(sandwich); library(mice); library(jsonlite)
data <- function(name) read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
out <- list()

ties <- read.csv("tests/inputs/near-ties.csv")
fit <- coxph(Surv(exit - entry, e) ~ x, ties)
out$near_ties <- list(coef = unname(coef(fit)), C = concordance(fit)$concordance, zph = cox.zph(fit)$table[1, 1],
                      survival = summary(survfit(fit, data.frame(x = 0)), times = c(0.31, 0.51), extend = TRUE)$surv)

lung <- data("lung"); lung$w <- 1 + seq_len(nrow(lung)) %% 3; lung$g <- seq_len(nrow(lung)) %% 40
out$by_stratum <- unname(coef(coxph(Surv(time, status) ~ (age + factor(ph.ecog > 0)) * strata(sex), lung)))
fit <- coxph(Surv(time, status) ~ age + strata(sex), lung[1:100, ])
new <- lung[101:228, ]; new$eta <- new$age * coef(fit)
out$C_error <- sqrt(concordance(Surv(time, status) ~ eta + strata(sex), new, reverse = TRUE)$var)
out$C_error_weighted <- sqrt(concordance(Surv(time, status) ~ eta + strata(sex), new, weights = w, reverse = TRUE)$var)
heart <- data("heart")
out$C_error_start_stop <- sqrt(concordance(coxph(Surv(start, stop, event) ~ age + surgery, heart))$var)

births <- data("birthwt"); births$w <- 1 + seq_len(nrow(births)) %% 3
fit <- polr(factor(pmin(ftv, 2)) ~ age + smoke, births, Hess = TRUE, control = list(reltol = 1e-14))
out$ordinal_robust <- unname(sqrt(diag(sandwich(fit))))
fit <- glm.nb(ftv ~ age + smoke, births, weights = w, control = glm.control(1e-12, 100))
out$negbin <- list(pearson = unname(residuals(fit, "pearson")), explained = 1 - fit$deviance / fit$null.deviance)

set.seed(1)
counts <- data.frame(x = rnorm(120), lone = c(1, rep(0, 119)))
counts$y <- c(3000, rnegbin(119, exp(0.5 + 0.3 * counts$x[-1]), 1))
fit <- glm.nb(y ~ x + lone, counts, control = glm.control(1e-10, 200))
out$lone_count <- list(data = counts, theta = fit$theta, errors = unname(sqrt(diag(vcov(fit)))))

imputed <- function(table, column) lapply(1:3, function(m) { table[1:20, column] <- table[20 * m + 1:20, column]; table })
pooled <- function(fits) summary(pool(as.mira(fits)))$p.value
out$pooled <- list(
  logistic = pooled(lapply(imputed(births[101:189, ], "lwt"), function(d) glm(low ~ lwt + smoke, binomial, d, epsilon = 1e-12))),
  cox = pooled(lapply(imputed(lung[1:80, ], "age"), function(d) coxph(Surv(time, status) ~ age + sex, d))))
write_json(out, "tests/reference/paper_numbers.json", digits = NA, auto_unbox = TRUE, dataframe = "columns")
