# Writes more_smooths.json. Run it from the root of the project, with mgcv 1.8-41.
library(mgcv); library(jsonlite)
set.seed(1)
n <- 300
d <- data.frame(x = runif(n), z = runif(n), t = runif(n, 0, 24), u = rnorm(n))
d$f <- factor(sample(letters[1:3], n, TRUE))
d$g <- factor(sprintf("g%02d", rep(1:15, length.out = n)))
d$h <- factor(sprintf("h%d", sample(6, n, TRUE)))
d$w <- 1 + seq_len(n) %% 3
eta <- with(d, sin(5 * x) + 4 * (x - 0.5) * cos(4 * z) + 0.5 * sin(pi * t / 12) + 0.3 * u + (f == "b") * cos(7 * x) +
                 rnorm(15, 0, 0.5)[g] + rnorm(15, 0, 0.6)[g] * sin(6 * z))
d$y <- eta + rnorm(n, 0, 0.6)
d$count <- rpois(n, exp(1 + eta / 2))
d$event <- rbinom(n, 1, plogis(eta))
d$positive <- rgamma(n, 3, 3 / exp(eta / 3))
d$amount <- rTweedie(exp(eta / 2), 1.4, 1.2)
d[] <- lapply(d, function(column) if (is.double(column)) round(column, 4) else column)
rows <- round(seq(1, n, length.out = 30))

# `theirs` is the formula in mgcv's words. The first two new rows lie beyond the range of x.
# From its own start, mgcv can stop at a higher minimum. It then gets a `start` from which it does better.
# Of columns that repeat each other, rounding decides which it leaves out. Setting one to zero makes it go `without`.
case <- function(formula, family = "gaussian", theirs = formula, weights = FALSE, knots = NULL, tolerance = 1e-3,
                 start = NULL, without = NULL) {
  d$prior <- if (weights) d$w else 1
  own <- switch(family, negbin = nb(), Gamma = Gamma("log"), get(family)())
  setup <- gam(as.formula(theirs), own, d, prior, method = "REML", knots = knots, fit = FALSE)
  setup$X[, setup$term.names %in% without] <- 0
  fitted_from <- function(...)
    gam(G = setup, method = "REML", control = gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9)), ...)
  fit <- fitted_from()
  if (!is.null(start)) {
    better <- fitted_from(in.out = list(sp = start, scale = 1))
    stopifnot(better$gcv.ubre < fit$gcv.ubre - 0.1)
    fit <- better
  }
  new <- d[rows, ]
  new$x[1:2] <- c(-0.1, 1.1)
  table <- summary(fit)
  pdf(NULL); drawn <- plot(fit, n = 200, se = 1, residuals = TRUE)[[1]]; dev.off()
  is_curve <- fit$smooth[[1]]$dim == 1 && !inherits(fit$smooth[[1]], "fs.interaction")
  at <- c(1, seq(10, 200, 10))
  list(formula = formula, family = family, weights = weights, tolerance = tolerance,
       link = as.numeric(predict(fit, new)), labels = I(rownames(table$s.table)), edf = I(unname(table$edf)),
       p = I(unname(table$s.table[, 4])), error_of_u = unname(table$se["u"]), logLik = as.numeric(logLik(fit)),
       AIC = AIC(fit), power = if (family == "tw") fit$family$getTheta(TRUE), k_check = unname(k.check(fit, n.rep = 4000)),
       curve = if (is_curve) list(x = drawn$x[at], fit = drawn$fit[at], se = drawn$se[at], residuals = drawn$p.resid[1:10]))
}
dummies <- function(formula, ...) case(formula, theirs = sub("|", "+", formula, fixed = TRUE), ...)
cases <- list(
  case("y ~ s(x) + s(z) + ti(x, z) + u", start = c(0.1, 0.05, 1, 1)),
  case("count ~ ti(x) + ti(z) + ti(x, z, k = c(4, 6)) + u", "poisson"),
  case('y ~ s(x) + ti(x, z, bs = c("tp", "ps"), by = f, k = 4) + f + u'),
  case("y ~ te(x, z, t, k = c(5, 4, 3)) + u", weights = TRUE),
  case("y ~ s(x) + ti(x, z) + ti(x, z, t, k = 3) + u"),
  case('y ~ te(x, t, bs = c("tp", "cc"), knots = c(0, 24)) + u', theirs = 'y ~ te(x, t, bs = c("tp", "cc")) + u',
       knots = list(t = c(0, 24))),
  case('y ~ te(x, z, bs = "ps") + u', start = c(500, 2)),
  case('y ~ te(x, z, bs = "ts") + u'),
  case('y ~ s(x, bs = "ps") + s(t, bs = "cc") + u', weights = TRUE),
  case('event ~ s(x, bs = "ps", k = 15) + u', "binomial"),
  case('y ~ s(x, bs = "ts") + s(z, bs = "ts") + s(t, bs = "ts", k = 6) + s(w, bs = "ts", k = 3) + u'),
  case('count ~ s(x, z, bs = "ts", k = 20) + s(t, bs = "ts", by = u) + u', "poisson"),
  case('y ~ s(x, bs = "cs") + s(t, bs = "cs", k = 6) + u'),
  case("y ~ s(x) + s(x, by = f) + f + u", without = "s(x):fc.9", tolerance = 0.003),  # mgcv's REML still counts it
  case('y ~ s(x) + s(z, g, bs = "fs", k = 5) + u', tolerance = 0.03),
  case('count ~ s(x) + s(z, g, bs = "fs") + u', "poisson", tolerance = 0.03),
  case('y ~ s(t) + s(x, h, bs = "fs", k = 4) + s(z, h, bs = "fs", k = 4) + u', tolerance = 0.03),
  case("amount ~ s(x) + s(t) + u", "tw"),
  dummies("y ~ s(x) + s(t) + u | g", weights = TRUE),
  dummies("y ~ te(x, z) + u | g + h"),
  dummies("count ~ s(x) + u | g + h", "poisson"),
  dummies("count ~ s(x) + u | g", "negbin"),
  dummies("positive ~ s(x) + u | g + h", "Gamma"),
  dummies("event ~ s(x) + u | h", "binomial")
)
plain <- gam(amount ~ x + u, tw(), d, method = "REML")
write_json(list(table = as.list(d), rows = rows - 1, cases = cases,
                plain = list(power = plain$family$getTheta(TRUE), coef = unname(coef(plain)))),
           "tests/reference/more_smooths.json", auto_unbox = TRUE, digits = I(7), null = "null")
