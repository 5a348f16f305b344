"""Why a page is left out by default, and the setting that includes it."""

OLD_VERSION = "another version"
OTHER_LOCALE = "another language"
INDEX = "an index of links"
TEASERS = "a list of other pages"
SOURCE_LISTING = "a source listing"
WHOLE_COPY = "a copy of many pages in one"

HOW_TO_INCLUDE = {
    OLD_VERSION: 'keep = ["versions"]',
    OTHER_LOCALE: 'languages = ["*"]',
    **dict.fromkeys((INDEX, TEASERS, SOURCE_LISTING, WHOLE_COPY), 'keep = ["listings"]'),
}
