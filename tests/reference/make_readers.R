# Figures that a paper takes from a mixed model or a GAM. Run from the repository's root: Rscript tests/reference/make_readers.R
suppressMessages({library(lmerTest); library(emmeans); library(mgcv); library(car); library(jsonlite)})
bundled <- function(name) read.csv(file.path("data", paste0(name, ".csv")))
blues <- na.omit(bundled("blues")); births <- bundled("birthwt")
mixed <- lmer(bdi ~ baseline + month * treatment + I(month^2) + drug + (month | patient), blues)
slopes <- emtrends(mixed, ~treatment, "month", lmer.df = "satterthwaite", delta.var = 1e-6, cov.keep = character(0))
plain <- lmer(bdi ~ baseline + month * treatment + (month | patient), blues)
curve <- gam(bwt ~ smoke + s(lwt), data = births, method = "REML")
counts <- gam(ftv ~ smoke + s(age), poisson, births, method = "REML")
write_json(list(
  slopes = summary(slopes)[c("month.trend", "SE", "df")], difference = summary(pairs(slopes))[c("estimate", "SE", "p.value")],
  vif = unname(vif(plain)), adjusted = summary(curve)$r.sq, sigma = sqrt(curve$sig2), df = df.residual(curve),
  pearson = sum(residuals(counts, "pearson")^2) / df.residual(counts)
), "tests/reference/readers.json", digits = 10, auto_unbox = TRUE, dataframe = "columns")
