"""What the configured model is listed at."""

from genai_prices import Usage, calc_price

from hearth.governance.limits import Price, Tariff
from hearth.settings import Settings

SAMPLE = 1000  # tokens; few enough for a price's first tier


def tariff_of(settings: Settings) -> Tariff:
    """A model behind an unknown address has no known price, whatever it is called."""
    assert settings.model
    if not settings.model_base_url:
        from hearth.agent import router

        return router.tariff_of(settings)
    name, url = settings.model.removeprefix("openai/"), settings.model_base_url
    try:
        priced = calc_price(Usage(input_tokens=SAMPLE, output_tokens=SAMPLE), name, provider_api_url=url)
    except LookupError:
        return Tariff(settings.model)
    return Tariff(settings.model, Price(priced.input_price / SAMPLE, priced.output_price / SAMPLE))
