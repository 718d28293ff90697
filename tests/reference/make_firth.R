# Writes firth.json. Run it from the root of the project, with logistf 1.26 and jsonlite.
library(logistf)
births <- read.csv("data/birthwt.csv", stringsAsFactors = TRUE)
tight <- logistf.control(maxit = 200, lconv = 1e-10, gconv = 1e-10, xconv = 1e-10)
fit <- logistf(low ~ I(lwt / 100) + race + ht + I(bwt < 1500), births, control = tight,
               plcontrol = logistpl.control(maxit = 500, lconv = 1e-10, xconv = 1e-10))
race <- logistftest(fit, test = 3:4, control = tight)
jsonlite::write_json(list(table = unname(cbind(coef(fit), fit$prob, fit$ci.lower, fit$ci.upper)), race = race$prob),
                     "tests/reference/firth.json", digits = 10, auto_unbox = TRUE)
