# Fits that are separated, or only look so. Run from this directory: Rscript make_separation.R
# Where rows are separated, the reference is the fit without them, which is the limit of the fit with them.
suppressMessages({library(mgcv); library(MASS); library(nnet); library(survival); library(sandwich)})
set.seed(1)
tight <- glm.control(1e-14, 100)
row_of <- function(fit, name, v = vcov(fit)) unname(c(coef(fit)[name], sqrt(v[name, name])))

n <- 400
d <- data.frame(x = round(rnorm(n), 2), f = c("rare", rep(c("a", "b"), length.out = n - 1)), g = rep(1:50, each = 8))
d$event <- rbinom(n, 1, plogis(d$x))
d$count <- rnbinom(n, 3, mu = exp(d$x / 2))
d$grade <- findInterval(d$x + rlogis(n), c(-1, 1))
d$time <- round(rexp(n, exp(d$x / 2)), 2) + 0.01
d[1, c("event", "count", "grade", "time")] <- c(0, 0, 0, 1)
d$a <- d$g %% 2
d$post <- rep(0:1, each = 4, length.out = n)
d$visits <- rpois(n, exp(1 + rnorm(50, sd = 0.5)[d$g])) * (1 - d$a * d$post)
d$deaths <- rpois(n, exp(8 + rnorm(50, sd = 1.5)[d$g] + d$x / 10))
rest <- d[-1, ]

logit <- glm(event ~ x + f, binomial, rest, control = tight)
multi <- multinom(grade ~ x + f, rest, reltol = 1e-14, maxit = 1000, trace = FALSE)
slopes <- list(
  binomial = row_of(logit, "x"),
  poisson = row_of(glm(count ~ x + f, poisson, rest, control = tight), "x"),
  negbin = row_of(glm.nb(count ~ x + f, rest, control = glm.control(1e-12, 100)), "x"),
  multinomial = c(coef(multi)[1, "x"], sqrt(vcov(multi)["1:x", "1:x"])),
  ordinal = row_of(polr(factor(grade) ~ x + f, rest, Hess = TRUE, control = list(reltol = 1e-14)), "x"),
  cox = row_of(coxph(Surv(time, event) ~ x + f, rest), "x")
)
at <- predict(logit, d[2, ], se.fit = TRUE)

mixed <- function(formula, data, name) {
  fit <- gam(formula, poisson, transform(data, g = factor(g)), method = "REML")
  list(slope = row_of(fit, name), sd = unname(1 / sqrt(fit$sp)))
}
bins <- transform(data.frame(x = -30:30), y = round(1e5 * dnorm(x)))
peak <- predict(gam(y ~ s(x), poisson, bins, method = "REML"), bins[31, ], se.fit = TRUE)

two <- data.frame(t = 0:1, yes = c(12, 30), no = c(28, 15))
two_logit <- glm(cbind(yes, no) ~ t, binomial, two, control = tight)
two_poisson <- glm(yes ~ t, poisson, two, control = tight)

jsonlite::write_json(list(
  data = d, slopes = slopes, profile = unname(confint(logit)["x", ]), robust = row_of(logit, "x", vcovHC(logit, "HC3")),
  second_row = unname(c(at$fit, at$se.fit)),
  deaths = mixed(deaths ~ x + s(g, bs = "re"), d, "x"),
  visits = mixed(visits ~ a + post + s(g, bs = "re"), d[d$a * d$post == 0, ], "post"),
  bins = bins, peak = unname(c(peak$fit, peak$se.fit)),
  two = list(binomial = c(row_of(two_logit, "t"), unname(confint(two_logit)["t", ])),
             poisson = c(row_of(two_poisson, "t"), unname(confint(two_poisson)["t", ])))
), "separation.json", digits = 10, dataframe = "columns", auto_unbox = TRUE)
