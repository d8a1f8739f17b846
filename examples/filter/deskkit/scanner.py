"""Presidio's generic, US and Canadian pattern recognisers, with no model and no network."""

from functools import cache

import tldextract
from presidio_analyzer import AnalyzerEngine, RecognizerRegistry, RecognizerResult
from presidio_analyzer import predefined_recognizers as recognizers
from presidio_analyzer.nlp_engine import NlpArtifacts, SlimSpacyNlpEngine

# A weak pattern, such as any nine digits, reaches this only beside a word such as "passport".
THRESHOLD = 0.4

# By default, tldextract fetches the list of public suffixes. This one reads its bundled copy.
_split_domain = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)


class OfflineEmailRecognizer(recognizers.EmailRecognizer):
    def validate_result(self, pattern_text: str) -> bool:
        return _split_domain(pattern_text).fqdn != ""


class Tokenizer(SlimSpacyNlpEngine):
    """spaCy's rules alone. They give no lemmas, so context words are matched in lower case."""

    def process_text(self, text: str, language: str) -> NlpArtifacts:
        tokens = self.nlp[language](text)
        starts, words = [token.idx for token in tokens], [token.lower_ for token in tokens]
        return NlpArtifacts([], tokens, starts, words, self, language)


RECOGNIZERS = {
    "credit_card": recognizers.CreditCardRecognizer,
    "bitcoin_address": recognizers.CryptoRecognizer,
    "date": recognizers.DateRecognizer,
    "email": OfflineEmailRecognizer,
    "iban": recognizers.IbanRecognizer,
    "ip_address": recognizers.IpRecognizer,
    "mac_address": recognizers.MacAddressRecognizer,
    "phone": recognizers.PhoneRecognizer,
    "url": recognizers.UrlRecognizer,
    "uuid": recognizers.UuidRecognizer,
    "routing_number": recognizers.AbaRoutingRecognizer,
    "bank_account": recognizers.UsBankRecognizer,
    "driver_license": recognizers.UsLicenseRecognizer,
    "passport": recognizers.UsPassportRecognizer,
    "ssn": recognizers.UsSsnRecognizer,
    "itin": recognizers.UsItinRecognizer,
    "dea_number": recognizers.MedicalLicenseRecognizer,
    "medicare_id": recognizers.UsMbiRecognizer,
    "npi": recognizers.UsNpiRecognizer,
    "member_id": recognizers.UsHealthInsuranceMemberIdRecognizer,
    "claim_number": recognizers.UsClaimNumberRecognizer,
    "prescription_number": recognizers.UsPrescriptionNumberRecognizer,
    "prior_authorization": recognizers.UsPriorAuthorizationNumberRecognizer,
    "provider_tax_id": recognizers.UsProviderTaxIdRecognizer,
    "referral_number": recognizers.UsReferralNumberRecognizer,
    "canadian_postal_code": recognizers.CaPostalCodeRecognizer,
    "canadian_sin": recognizers.CaSinRecognizer,
}


@cache
def _analyzer() -> tuple[AnalyzerEngine, dict[str, str]]:
    chosen = {kind: make(supported_language="en") for kind, make in RECOGNIZERS.items()}
    tokenizer = Tokenizer(
        models=[{"lang_code": "en", "model_name": "blank:en"}], auto_download=False
    )
    engine = AnalyzerEngine(RecognizerRegistry(list(chosen.values())), tokenizer)
    return engine, {each.supported_entities[0]: kind for kind, each in chosen.items()}


def scan(text: str) -> list[str]:
    """The kinds of sensitive data in a text."""
    engine, kinds = _analyzer()
    # spaCy cannot hold half a surrogate pair.
    found = engine.analyze(text.encode(errors="replace").decode(), "en", score_threshold=THRESHOLD)
    kept = [one for one in found if not any(_outranks(other, one) for other in found)]
    return sorted({kinds[one.entity_type] for one in kept})


def _outranks(first: RecognizerResult, second: RecognizerResult) -> bool:
    """One value is one finding: the domain of an email address is not also a URL."""

    def rank(result: RecognizerResult) -> tuple[float, int, str]:
        return result.score, result.end - result.start, result.entity_type

    return first.contains(second) and rank(first) > rank(second)
