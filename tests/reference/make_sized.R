# Writes subsets.json and components.json. Run it from the root of the project, with leaps 3.1 and pls 2.8-1.
library(leaps); library(pls); library(jsonlite)
d <- read.csv("data/hitters.csv", stringsAsFactors = TRUE)
w <- 1 + seq_len(nrow(d)) %% 3
subsets <- function(solver, weights, forced) {
  kept <- complete.cases(d)
  x <- model.matrix(Salary ~ ., d)[, -1]
  found <- summary(regsubsets(x, d$Salary[kept], if (weights) w[kept] else rep(1, sum(kept)), nvmax = 19,
                              force.in = match(forced, colnames(x)), method = solver))
  list(data = "hitters", name = paste(solver, weights), solver = solver, weights = weights, forced = I(forced),
       rss = found$rss, cp = sum(found$which[which.min(found$cp), -1]),
       members = unname(apply(found$which[, -1], 1, function(row) I(names(which(row))))))
}
write_json(list(subsets("exhaustive", FALSE, character()), subsets("exhaustive", TRUE, c("Runs", "Errors")),
                subsets("backward", FALSE, character()), subsets("backward", TRUE, c("Runs", "Errors"))),
           "tests/reference/subsets.json", auto_unbox = TRUE, digits = 10)

components <- function(solver, rows, scale) {
  d <- head(read.csv("data/meats.csv"), rows)
  folds <- split(seq_len(rows), seq_len(rows) %% 5)
  fit <- mvr(fat ~ . - water - protein, 20, data = d, scale = scale, validation = "CV", segments = folds,
             method = if (solver == "pcr") "svdpc" else "oscorespls")
  list(data = "meats", name = paste(solver, rows, scale), solver = solver, rows = rows, scale = scale,
       coef = as.numeric(coef(fit, 12)) / if (scale) unname(fit$scale) else 1, cv = as.numeric(MSEP(fit, "CV")$val)[-1])
}
grid <- expand.grid(solver = c("pcr", "pls"), rows = c(215, 40), scale = c(TRUE, FALSE), stringsAsFactors = FALSE)
write_json(unname(do.call(Map, c(components, grid))), "tests/reference/components.json", auto_unbox = TRUE, digits = 10)
