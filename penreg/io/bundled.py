"""The bundled data sets."""

from pathlib import Path

import pandas as pd

from penreg.errors import one_of

NAMES = (
    "ames",
    "heart",
    "pbc",
    "savings",
    "birthwt",
    "breast_cancer",
    "cars",
    "diabetes",
    "insurance",
    "iris",
    "lung",
    "stackloss",
    "contraception",
    "guns",
    "mgus2",
    "hitters",
    "meats",
    "sleepstudy",
    "blues",
)


def load_data(name: str) -> pd.DataFrame:
    """A bundled data set.

    Parameters
    ----------
    name : str
        - "cars": fuel consumption of 27 cars, from Ricco Rakotomalala's course, Université Lyon 2.
        - "breast_cancer": 699 biopsies, collected and labelled by William H. Wolberg, University of Wisconsin.
        - "diabetes": 442 patients; Efron, Hastie, Johnstone and Tibshirani (2004).
        - "birthwt": 189 births at Baystate Medical Center; Hosmer and Lemeshow (1989).
        - "insurance": claims in 64 groups of policies; Baxter, Coutts and Ross (1980).
        - "lung": survival of 228 patients; North Central Cancer Treatment Group, Loprinzi and others (1994).
        - "iris": 150 flowers; Anderson (1935), Fisher (1936).
        - "stackloss": 21 days of a chemical plant; Brownlee (1960).
        - "pbc": 418 patients of the Mayo Clinic trial in primary biliary cirrhosis, in which `status` 2 is death;
          Therneau and Grambsch (2000).
        - "heart": the Stanford heart transplant programme, as start and stop times; Crowley and Hu (1977).
        - "savings": 401(k) eligibility and net financial assets of 9,275 households, from the 1991 Survey of
          Income and Program Participation; Abadie (2003).
        - "ames": 2,930 house sales in Ames, Iowa; De Cock (2011).
        - "contraception": 1,934 women in the 1988 Bangladesh Fertility Survey; Huq and Cleland (1990).
        - "guns": crime in the US states from 1977 to 1999; Ayres and Donohue (2003).
        - "mgus2": 1,384 Mayo Clinic patients with monoclonal gammopathy. Progression is `pstat` at `ptime`;
          otherwise `death` at `futime`. Kyle and others (2002).
        - "hitters": 322 baseball salaries of 1987, published by the ASA Graphics Section in 1988.
        - "meats": near-infrared spectra of 215 samples of meat, recorded on a Tecator Infratec analyser;
          Borggaard and Thodberg (1992).
        - "sleepstudy": reaction times of 18 subjects over 10 days of short sleep; Belenky and others (2003).
        - "blues": the Beat the Blues trial of computerised therapy for depression, with a row for each of 4 visits of
          100 patients; Proudfoot and others (2003).

    Examples
    --------
    >>> from penreg import load_data
    >>> load_data("cars").shape
    (27, 5)
    """
    package = Path(__file__).parents[1]
    # A wheel holds the data inside the package; a checkout, beside it.
    folder = package / "data" if (package / "data").is_dir() else package.parent / "data"
    return pd.read_csv(folder / f"{one_of('name', name, NAMES)}.csv")
