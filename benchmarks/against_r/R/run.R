# Writes what a function gives for each job: Rscript run.R JOBS FUNCTION SOURCE...
arguments <- commandArgs(TRUE)
for (file in arguments[-(1:2)]) suppressMessages(source(file))
invisible(Sys.setlocale("LC_COLLATE", "C.UTF-8"))
if (capabilities("ICU")) icuSetCollate(locale = "en_US")

for (job in jsonlite::read_json(arguments[1], simplifyVector = TRUE, simplifyDataFrame = FALSE)) {
  d <- read.csv(job$table, stringsAsFactors = TRUE, na.strings = "", check.names = FALSE)
  d$.weight <- if (job$case$weighted) d$W else rep(1, nrow(d))
  found <- tryCatch(suppressMessages(suppressWarnings(get(arguments[2])(job$case, d))),
                    error = function(e) list(failure = conditionMessage(e)))
  jsonlite::write_json(found, job$into, digits = NA, na = "string")
}
