"""What is known only after the scan: follow-up, events, response and findings at surgery.

Names are the first test. Since no list of words is complete, `could_be_follow_up` also judges a column by
its values, and `feature_names` leaves out a column that is named unlike those around it.
"""

import re
import unicodedata

import numpy as np

# Each pattern matches whole words of a name, in lower case, without accents, and with single spaces.
_ENDPOINTS = (
    r"os|[dpr]fs|dmfs|l?rrfs|lrfs|mfs|efs|ffs|bcr|brfs|dss|css|dfi|pfi|ttr|ttf|ttd|tte|ttnt|dor|ffdm|fup?|lfu"
    r"|\w*follow ?up\w*|surv|\w*surviv\w*|observation|lenfol|tstop|[dr]time|(time|days|months)(to|until)\w+"
    r"|(os|[dpr]fs|fu|ttp|surv|obs|event)(time|days|mos?|months|years|yrs|stat|status|event)"
    r"|age (at )?(end|exit|last)"
    r"|(u|ue)berleb\w*|gesamt(u|ue)berleb\w*|nachbeob\w*|nachsorge\w*|beobachtungs\w*"
    r"|survie|suivi|recul|supervivencia|sobrevi\w*|seguim\w*|sopravviv\w*|overlev\w*|sagkalim|takip"
    r"|(last|latest|final) (seen|visit|contact|known|news|check\w*|review|alive)|letzter kontakt"
)
_TIME_UNITS = (
    r"days?|weeks?|wks?|months?|mos|mths?|years?|yrs?|tagen?|wochen|monaten?|jahren?|jours|semaines|mois"
    r"|annees|dias|semanas|meses|anos|giorni|mesi|anni|dagen|maanden"
)
_TIMES = r"time|times|ttp|duration|interval|zeit|dauer|temps|duree|delai|tiempo|tempo|tijd"
_EVENTS = (
    r"death\w*|dead\w*|died|deceased|alive|vital|mortality|dod|exitus|events?|cens|censor\w*|cnsr|zensiert|outcomes?|endpoint"
    r"|recur\w*|relaps\w*|progress\w*|metasta\w*|mets|failure|(local|regional|locoregional|distant) control"
    r"|lrr|lrc|remission|respon(der|ders|ded)|nonrespon\w*|recist\w*|percist|rano|pcr|trg|rcb|orr|bor"
    r"|toxicit\w*|complications?|readmi\w*|discharge\w*|(length of|hospital|icu) stay|los"
    r"|tod|todes\w*|verstorben|gestorben|\w*rezidiv\w*|ansprechen|ereignis|deces|decede|rechute|r[ei]cidiv\w*"
    r"|muerte|fallec\w*|obito|morte|decesso|recaida|progres\w*|respuesta|reponse|risposta|evento|overleden"
)
_AFTER_TREATMENT = (
    r"post ?(op|ops|operat\w*|surg\w*|treat\w*|therap\w*|tx|rt|crt|nac|chemo\w*|radi[oa]t\w*)"
    r"|after (surgery|treatment|therapy|chemo\w*|radio\w*|rt|nac)|adjuvant|salvage"
    r"|residual (tumou?r|disease|vol\w*)|resect\w*|resekt\w*|eor"
    r"|(surgical|positive) margins?|margin status|patholog\w*|histopath\w*"
    r"|yp[tnm]?|lvi|lvsi|pni|mvi|ece|(positive|involved) (lymph )?nodes|nodes (positive|involved|examined)"
    r"|(best|percent|pct) change|shrinkage|nadir"
)
_DATES = r"dates?|datum|\w+datum|fecha"
# These may have been known before the scan, but are often outcomes too.
_FINDINGS = (
    r"status|label|target|response|grade|grading|stage|staging|stadium|stade|estadio|tnm|histolog\w*|subtype"
    r"|mutant|mutation|mutated|methylat\w*|expression|codel|gleason|isup|ki|diagnosis|malignan\w*|mrs"
    r"|visits?"
)
# These give a time unit or a date another meaning, as in `age_years` and `pack_years`.
_BEFORE_SCAN = (
    r"age|alter|edad|idade|eta|leeftijd|birth|dob|pack|packs|packyears|smok\w*|symptoms?|history|education"
)
_CHARACTERISTICS = r"sex|gender|geschlecht|sexe|sexo|weight|height|bmi"
# In the name of a measurement these are no outcomes: `target_volume`, `gabor_response`, `TTP_mean`.
_MEASUREMENT_TERMS = re.compile(
    r"\b(label|target|time|ttp|mrs|visit|(?<=gabor )response|(?<=filter )response)\b"
)
# Scripts without spaces between words, and Russian stems.
_OTHER_SCRIPTS = re.compile(
    "生存|随访|隨訪|复发|復發|再発|死亡|转移|転移|进展|疗效|术后|術後|病理|预后|予後|観察期間|생존|재발|사망|추적"
    "|выжива|рецидив|смерт|наблюден"
)
# As in `pT`, `ypN` and `pT_stage`. `PT` is PET, and `pt` a patient.
_PATHOLOGICAL_STAGE = re.compile(r"(?<![A-Za-z])y?p(TNM|[TNM])(?![a-z])|(?<![A-Za-z])(pCR|mRS)(?![a-z])")
# As in `volume_3m` and `time2event`, which lose their meaning without the digits.
_NUMBERED_FOLLOW_UP = re.compile(r"(?i)(?<![a-z\d.])((3|6|9|12|18|24|36|60)m|time2\w+)(?![a-z\d])")
_DAYS_PER_UNIT = (1, 7, 28, 30, 30.4, 30.42, 365 / 12, 30.44, 365.25 / 12, 30.5, 360, 365, 365.24, 365.25)
_MAX_ROUNDED_DECIMALS = 3
_DAY_TOLERANCE = 0.02


def _compile_words(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


_FOLLOW_UP = _compile_words(_ENDPOINTS, _EVENTS, _AFTER_TREATMENT)
_ENDPOINT = _compile_words(_ENDPOINTS)
_EVENT = _compile_words(r"\w*events?|\w*status|censor\w*")
_TIME = _compile_words(_TIME_UNITS, _TIMES)
_DATE = _compile_words(_DATES)
_FINDING = _compile_words(_FINDINGS)
_EARLIER = _compile_words(_BEFORE_SCAN)
_BASELINE = _compile_words(_BEFORE_SCAN, _CHARACTERISTICS)


def _strip_accents(name: str) -> str:
    return re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))


def split_words(name: str) -> list[str]:
    """Return the words of a column's name, in lower case and without accents or digits."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", _strip_accents(name))]


def _normalise_name(name: str, is_measurement: bool = False) -> str:
    # Capitals split `FollowUp` rightly and `DFSmonths` wrongly, so the name is also read without them.
    lowercase_words = re.findall(r"[a-z]+", _strip_accents(name).lower())
    words = " ".join([*split_words(name), ",", *lowercase_words])
    return _MEASUREMENT_TERMS.sub("", words) if is_measurement else words


def is_baseline_variable(name: str) -> bool:
    """Whether the name is that of a patient's characteristic at the scan, such as `age` or `pack_years`."""
    return bool(_BASELINE.search(_normalise_name(name))) and not is_follow_up(name)


def is_follow_up_time(name: str) -> bool:
    """Whether the name is that of a time to an event or to the last contact."""
    words = _normalise_name(name)
    if is_baseline_variable(name):
        return False
    return bool(_TIME.search(words) or (_ENDPOINT.search(words) and not _EVENT.search(words)))


def is_follow_up(name: str, *, is_measurement: bool = False) -> bool:
    """Whether the name shows a time, date, event, response or finding that came after the scan.

    `is_measurement` says that the name also has a word of image analysis, such as `mean` or `volume`.
    """
    words = _normalise_name(name, is_measurement)
    if _FOLLOW_UP.search(words) or _OTHER_SCRIPTS.search(name.lower()) or _PATHOLOGICAL_STAGE.search(name):
        return True
    if _NUMBERED_FOLLOW_UP.search(name) and not _EARLIER.search(words):
        return True
    return bool(_TIME.search(words) or _DATE.search(words)) and not _EARLIER.search(words)


def is_outcome_like(name: str, *, is_measurement: bool = False) -> bool:
    """Whether the name shows follow-up, or a finding that may be an outcome, such as a grade."""
    return is_follow_up(name, is_measurement=is_measurement) or bool(
        _FINDING.search(_normalise_name(name, is_measurement))
    )


def could_be_follow_up(values: np.ndarray) -> bool:
    """Whether the values of a column could be times, dates, counts, grades or events.

    None of those is negative, except as a whole number that codes "unknown", and none is a proportion.
    """
    finite = values[np.isfinite(values)]
    is_fraction = finite != finite.round()
    if (
        len(np.unique(finite)) < 2
        or (is_fraction & (finite < 0)).any()
        or len(np.unique(finite[finite < 0])) > 2
    ):
        return False
    return not (is_fraction.any() and finite.max() <= 1)


def is_unrounded(values: np.ndarray) -> bool:
    """Whether the values are neither rounded, nor whole days that were converted to another unit."""
    finite = values[np.isfinite(values)]
    if np.allclose(finite, finite.round(_MAX_ROUNDED_DECIMALS), rtol=1e-7, atol=0):
        return False
    days = np.outer(_DAYS_PER_UNIT, finite)
    return bool((np.median(np.abs(days - days.round()), axis=1) > _DAY_TOLERANCE).all())
