"""The error that every layer raises for invalid input."""

from collections.abc import Callable
from typing import NamedTuple

from pydantic import ValidationError

OPTION_PLACEHOLDER = "{option}"


class Option(NamedTuple):
    """The option that resolves an error, such as `Option("column", "text=NAME")`."""

    name: str
    value: str | None = None


OptionFormatter = Callable[[Option], str]


def format_command_option(option: Option) -> str:
    flag = "--" + option.name.replace("_", "-")
    return flag if option.value is None else f"{flag} {option.value}"


class UserError(Exception):
    """An error that the user can fix. Its message is one line with the cause and the fix.

    `code` identifies the kind of error, so that no caller parses the message. The message holds an
    `OPTION_PLACEHOLDER` for `option` and for each of `other_options`, in that order. Each interface
    words them; `str()` words them as flags.
    """

    def __init__(
        self,
        message: str,
        code: str = "invalid_input",
        option: Option | None = None,
        *other_options: Option,
    ) -> None:
        super().__init__(message)
        self.template, self.code, self.option = message, code, option
        self.other_options = other_options

    def format_message(self, format_option: OptionFormatter) -> str:
        options = (self.option, *self.other_options) if self.option else ()
        # The last placeholders, because user text quoted earlier may contain the same characters.
        message, *parts = self.template.rsplit(OPTION_PLACEHOLDER, len(options))
        for option, part in zip(options, parts, strict=False):
            message += format_option(option) + part
        return message

    def __str__(self) -> str:
        return self.format_message(format_command_option)


def format_validation_error(error: ValidationError) -> str:
    """The first of pydantic's errors, as one line that names the field."""
    details = error.errors(include_url=False)[0]
    field = ".".join(str(part) for part in details["loc"])
    message = details["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
