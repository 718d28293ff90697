# The least CPU time of one call: Rscript features.R CSV PACKAGES FORMULA SETUP CALL
given <- commandArgs(trailingOnly = TRUE)
for (package in strsplit(given[2], " ")[[1]]) suppressMessages(library(package, character.only = TRUE))
csv <- given[1]
d <- read.csv(csv, stringsAsFactors = TRUE)
f <- as.formula(given[3])
X <- function(f, d) model.matrix(f, d)[, -1]
Y <- function(f, d) eval(f[[2]], d)
invisible(eval(parse(text = given[4])))
call <- parse(text = given[5])
once <- function() sum(system.time(for (i in seq_len(count)) eval(call, globalenv()), gcFirst = FALSE)[1:2]) / count
count <- 1
times <- once()
count <- ceiling(0.05 / max(times, 0.002))  # R's clock counts milliseconds
while (sum(times) * count < 1 && length(times) < 5) times <- c(times, once())
cat("\n", min(if (count > 1) times[-1] else times))
