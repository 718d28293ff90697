# Writes integer64.rds and repeated.rds. bit64 stores each integer's bits in a double.
bits <- function(low, high) readBin(writeBin(as.integer(rbind(low, high)), raw(), endian = "little"), "double", 4, endian = "little")
table <- data.frame(n = 1:4)
table$big <- structure(bits(c(1, -2, 1, 0), c(0, -1, 2^21, NA)), class = "integer64")
saveRDS(table, "integer64.rds")
saveRDS(data.frame(a = 1:2, a = 3:4, check.names = FALSE), "repeated.rds")
