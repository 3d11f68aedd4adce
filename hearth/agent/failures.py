"""Puts a model's failure in plain words. The provider's own are never passed on: they may quote a key or a prompt."""

from pydantic_ai import exceptions as errors

from hearth.errors import Unavailable

TRY_LATER = "Try again in a few minutes."
# The kind of error, whether it may pass by itself, its cause and its fix. The first match counts.
KINDS: list[tuple[type[Exception], bool, str, str]] = [
    (
        TimeoutError,
        True,
        "The model took too long.",
        "Try again, or have an admin raise HEARTH_MODEL_TIMEOUT.",
    ),
    (
        errors.ModelConnectionError,  # with its timeouts, which is how the HTTP client reports a refused connection
        True,
        "The model could not be reached.",
        "Check that it is running, at the address in HEARTH_MODEL_BASE_URL or the LiteLLM file.",
    ),
    (errors.ModelRateLimitError, True, "The model's provider is rate-limiting requests.", TRY_LATER),
    (errors.ModelQuotaExceededError, False, "The model's account is out of credit.", "An admin needs to top it up."),
    (
        errors.ModelAuthenticationError,
        False,
        "The model's provider refused the key.",
        "Check HEARTH_MODEL_API_KEY, or the provider's own key setting.",
    ),
    (
        errors.ModelNotFoundError,
        False,
        "The model was not found.",
        "Check HEARTH_MODEL, and that any HEARTH_MODEL_BASE_URL ends in /v1.",
    ),
    (
        errors.ModelContextWindowExceededError,
        False,
        "The question and its context are too long for the model.",
        "An admin can lower HEARTH_CONTEXT_TOKENS and HEARTH_ANSWER_TOKENS.",
    ),
    (
        errors.ModelRequestRejectedError,
        False,
        "The model's provider rejected the request.",
        "Check that HEARTH_MODEL names a chat model that allows HEARTH_ANSWER_TOKENS of output.",
    ),
    (errors.ContentFilterError, False, "The model's content filter blocked the answer.", "Try other words."),
    (
        errors.OutputTokenLimitExceeded,
        False,
        "The model used up its tokens before it began to answer.",
        "An admin can raise HEARTH_ANSWER_TOKENS.",
    ),
    (
        errors.ModelEmptyResponseError,
        True,
        "The model's address answered, but not as a model does.",
        "Check that HEARTH_MODEL_BASE_URL is the API's address, which usually ends in /v1.",
    ),
    (errors.ModelAPIError, True, "The model's provider had an error.", TRY_LATER),
    (Exception, False, "The model gave no usable answer.", "Try other words."),
]


class ModelFailed(Unavailable):
    def __init__(self, error: Exception) -> None:
        _, self.may_pass, cause, fix = next(kind for kind in KINDS if isinstance(error, kind[0]))
        super().__init__(cause, fix)


def caused_by(error: BaseException | None, *kinds: type[BaseException]) -> bool:
    for _ in range(12):
        if error is None or isinstance(error, kinds):
            break
        error = error.__cause__ or error.__context__
    return isinstance(error, kinds)
