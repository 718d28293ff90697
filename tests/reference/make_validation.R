# Writes validation.json. Run it from the repository's root.
suppressMessages({library(rms); library(jsonlite)})
set.seed(1)
found <- rms::validate(lrm(low ~ age + lwt + race + smoke + ui, read.csv("data/birthwt.csv"), x = TRUE, y = TRUE), B = 4000)
of <- function(column) list(auc = (1 + found["Dxy", column]) / 2, brier = found["B", column], calibration_slope = found["Slope", column])
write_json(list(apparent = of("index.orig"), validated = of("index.corrected")), "tests/reference/validation.json", digits = 8, auto_unbox = TRUE)
