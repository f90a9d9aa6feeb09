"""`trimtab erase`: remove one user from a state folder."""

from contextlib import AbstractContextManager, closing, nullcontext

from trimtab import progress
from trimtab.engine import audit
from trimtab.engine.cells import identifier
from trimtab.engine.features.models import erase_from_models
from trimtab.errors import InputError, Unavailable
from trimtab.state.erasure import Erased, erase_user
from trimtab.state.folder import StateFolder, StatePath, open_store
from trimtab.state.locks import locked


def erase(user_id: str | int, state: StatePath) -> Erased:
    """Remove the user's requests, events and history from every file. Servers may keep running."""
    if (user := identifier(user_id, "user_id")) != user.encode(errors="ignore").decode():
        raise InputError("user_id: it is not valid UTF-8 text")
    folder = StateFolder.created(StateFolder.existing(state).path)  # a copy may lack empty parts
    with progress.step("Erasing"), locked(folder.log), _forgetting(folder, user):
        # The models first: workers reload them when they see the erasure in the store.
        erase_from_models(folder.path, user)
        try:
            erased = erase_user(folder, user)
            with closing(open_store(folder.path)) as store:  # the trail must not name the user
                audit.record(store, "erasure", "", "Erased one user's data.")
            return erased
        except Unavailable as error:
            raise InputError(
                f"{state}: the erasure is incomplete, so run it again: {error}"
            ) from None


def _forgetting(folder: StateFolder, user: str) -> AbstractContextManager[None]:
    if not folder.programme.exists():
        return nullcontext()
    from trimtab.engine.programme.erasing import forgetting

    return forgetting(folder, user)
