# Writes the matrices and labelled columns that tests/io/test_r_objects.py reads.
library(Matrix)
library(haven)
plain <- matrix(c(1, 0, 0, 2, 0, NA, 0, 5), 4, dimnames = list(letters[1:4], c("u", "v")))
square <- matrix(c(2, 0, 1, 0, 3, 0, 1, 0, 0), 3)
people <- data.frame(y = c(1.5, 2, 4, 3))
by_column <- as(plain, "CsparseMatrix")
by_row <- as(plain, "RsparseMatrix")
triplets <- sparseMatrix(c(1, 1, 3), c(2, 2, 1), x = c(1, 2, 4), dims = c(3, 2), repr = "T")
symmetric <- Matrix(square, sparse = TRUE)
triangular <- new("dtCMatrix", Dim = c(2L, 2L), p = c(0L, 0L, 1L), i = 0L, x = 7, diag = "U")
pattern <- sparseMatrix(c(1, 2), c(2, 1), dims = c(2, 3))
logical <- symmetric > 1
diagonal <- Diagonal(2)
dense <- Matrix(matrix(1:6 / 2, 3), sparse = FALSE)
whole <- cbind(1L, n = c(3L, NA))
words <- matrix(c("a", "b", "c", NA), 2)
arm <- factor(c("b", "a", "b"), c("b", "a"))
weight <- c(p = 1, q = 2)
save(
  people, by_column, by_row, triplets, symmetric, triangular, pattern, logical, diagonal, dense, plain, whole, words,
  arm, weight,
  file = "matrices.RData"
)
saveRDS(plain, "matrix.rds")
example <- list(x = table(c(1, 1, 2), c("a", "b", "b")), y = 1:2)
save(example, file = "list.RData")
saveRDS(list(x = by_column, y = people$y), "list.rds")
saveRDS(
  data.frame(
    age = labelled(c(79, 89, 30), c("89 or older" = 89)),
    hours = labelled(c(40L, 98L, 35L), c("Don't know" = 98L))
  ),
  "partly-labelled.rds"
)
