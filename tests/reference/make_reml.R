# Writes reml.json, with its simulated tables. Run it from the root of the project, with mgcv 1.8-41 and lme4 1.1-31.
library(mgcv); library(lme4); library(jsonlite)
tight <- gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9))

# `draw` makes the response from x and a standard normal effect of the row's group. `...` goes to gam.
case <- function(name, seed, n, formula, draw, theirs, family, args = NULL, levels = 20, w = 1, ...) {
  set.seed(seed)
  d <- data.frame(x = round(runif(n), 3), g = seq_len(n) %% levels, w = w)
  d$y <- signif(draw(d$x, rnorm(levels)[d$g + 1]), 5)
  fit <- gam(as.formula(sub("(1 | g)", 's(g, bs = "re")', formula, fixed = TRUE)), theirs, transform(d, g = factor(g)),
             w, method = "REML", control = tight, ...)
  table <- summary(fit)
  list(name = name, formula = formula, data = as.list(d), args = c(list(family = family), args),
       link = signif(fit$linear.predictors[1:20], 7), edf = I(unname(table$edf)), error = table$se[[1]],
       sd = if (grepl("|", formula, fixed = TRUE)) sqrt(fit$reml.scale / tail(fit$sp, 1))[[1]],
       theta = if (family == "negbin") fit$family$getTheta(TRUE))
}
wave <- function(x) exp(sin(6 * x))
gamma <- function(mean, shape) rgamma(length(mean), shape, shape / mean)
inverse_gaussian <- function(mean, shape) {
  v <- mean * rnorm(length(mean))^2
  root <- mean * (1 + (v - sqrt(4 * shape * v + v^2)) / (2 * shape))
  ifelse(runif(length(mean)) < mean / (mean + root), root, mean^2 / root)
}
log_link <- list(link = "log")
tweedie <- function(power, phi) {
  case(paste("Tweedie", power), 1, 150, "y ~ s(x)", function(x, u) rTweedie(wave(x), power, phi), Tweedie(power, "log"),
       "tweedie", list(var_power = power))
}
wiggly <- list(sp = 1e-5, scale = 1)  # a start from which mgcv finds the lower minimum
fits <- list(
  case("Gamma of shape 0.4", 1, 150, "y ~ s(x)", function(x, u) gamma(wave(x), 0.4), Gamma("log"), "Gamma", log_link),
  case("weighted Gamma", 2, 150, "y ~ s(x)", function(x, u) gamma(wave(x), 0.3 * 1:3), Gamma(), "Gamma", w = 1:3),
  case("Gamma of shape 0.1", 1, 780, "y ~ x + (1 | g)", function(x, u) gamma(exp(x + u), 0.1), Gamma("log"), "Gamma",
       log_link, levels = 60),
  tweedie(1.1, 1), tweedie(1.5, 3), tweedie(1.9, 2),
  case("inverse Gaussian", 1, 150, "y ~ s(x) + (1 | g)", function(x, u) inverse_gaussian(wave(x) * exp(u / 2), 2),
       inverse.gaussian("log"), "inverse.gaussian", log_link),
  case("theta beside a variance", 1, 120, "y ~ x + (1 | g)",
       function(x, u) rnbinom(120, 300, mu = 500 * wave(x) * exp(u / 2)), nb(), "negbin", levels = 60),
  case("theta beside a curve", 1, 80, "y ~ s(x, k = 20)", function(x, u) rnbinom(80, 20, mu = exp(1.5 * sin(20 * x))),
       nb(), "negbin"),
  case("Fletcher's dispersion", 1, 150, "y ~ s(x)", function(x, u) rnbinom(150, 0.3, mu = wave(x) / 3), quasipoisson(),
       "quasipoisson"),
  case("two minima", 1, 90, "y ~ s(x, k = 40)", function(x, u) 2 * x^2 + sin(60 * x) + rnorm(90) / 2, gaussian(),
       "gaussian", in.out = wiggly),
  case("two minima of counts", 1, 120, "y ~ s(x, k = 30)", function(x, u) rpois(120, exp(1 + x + sin(50 * x) / 2)),
       poisson(), "poisson", in.out = wiggly)
)

# Among groups of very unequal sizes, lme4's criterion has a minimum at no variance and a lower one inside.
set.seed(42)
d <- data.frame(g = rep(1:6, c(40, 40, 30, 1, 1, 2)))
d$y <- round(rnorm(nrow(d)) + (rnorm(6) * rep(c(0.05, 2), each = 3))[d$g], 3)
criterion <- lmer(y ~ (1 | g), d, devFunOnly = TRUE)
grid <- seq(0, 4, 0.002)
unequal <- list(name = "unequal groups", table = as.list(d), ratio = grid[which.min(sapply(grid, criterion))])

lung <- read.csv("data/lung.csv")
lung <- transform(lung, f = factor(sex), g = factor(age %/% 5), event = as.numeric(status == 2))
by <- gam(time ~ s(wt.loss, by = f) + f, cox.ph(), lung, event, method = "REML", control = tight)
cox <- list(name = "Cox", by = unname(summary(by)$edf))

write_json(c(fits, list(unequal, cox)), "tests/reference/reml.json", auto_unbox = TRUE, digits = I(8), null = "null")
