"""Units of length in metres, as the EPSG dataset defines them."""

METRE = 1.0  # EPSG:9001
FOOT = 0.3048  # EPSG:9002, the international foot
US_SURVEY_FOOT = 1200 / 3937  # EPSG:9003

Units = tuple[float | None, float | None]  # metres per horizontal and per vertical unit, if known
