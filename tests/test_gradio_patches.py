"""The patches on the installed Gradio, whose internals they depend on."""

import math
import os
import subprocess
import sys

import gradio as gr
from gradio import queueing, state_holder

from aspectlens.ui.web import gradio_patches
from aspectlens.ui.web.gradio_patches import configure_queue, patch_gradio
from tests.helpers import ROOT


def test_a_session_keeps_its_own_state_and_updates_but_no_submitted_value(tmp_path):
    with patch_gradio(tmp_path):
        with gr.Blocks() as app:
            counter, textbox = gr.State(0), gr.Textbox()
        sessions = state_holder.StateHolder()
        sessions.set_blocks(app)
        first, second = sessions["first"], sessions["second"]
    first._update_value_in_config(textbox._id, "a private post")
    first[counter._id], first[textbox._id] = 1, gr.Textbox(label="changed", render=False)
    assert not list(first.components)
    assert (first[counter._id], first[textbox._id].label) == (1, "changed")
    assert (second[counter._id], second[textbox._id]) == (0, textbox)


def test_the_patches_end_with_their_block(tmp_path):
    originals = (queueing.Event, state_holder.SessionState, dict(os.environ))
    with patch_gradio(tmp_path):
        assert queueing.Event is not originals[0]
    assert (queueing.Event, state_holder.SessionState, dict(os.environ)) == originals


def test_an_idle_queue_polls_slowly_until_an_event_arrives(tmp_path, monkeypatch):
    monkeypatch.setattr(gradio_patches._Event, "last_created_at", -math.inf)
    with patch_gradio(tmp_path):
        with gr.Blocks() as app:
            gr.Button().click(None)
        idle_seconds = app._queue.sleep_when_free
        queueing.Event(None, app.fns[0], None, None)
    assert idle_seconds > 10 * app._queue.sleep_when_free


def test_the_queue_holds_many_events_on_zero_gpu(monkeypatch):
    monkeypatch.setenv("SPACES_ZERO_GPU", "true")
    app = gr.Blocks(analytics_enabled=False)
    assert app._queue.max_size == 1
    configure_queue(app)
    assert app._queue.max_size > 1000


def test_importing_gradio_skips_the_components_type_stubs():
    code = """
import sys
from aspectlens.ui.web.gradio_import import import_gradio
sys.addaudithook(lambda event, args: event == "open" and print(args[0]))
import_gradio()
print(sys.modules["gradio"].Textbox().get_block_name())
"""
    output = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert "textbox.pyi" not in output
    assert output.endswith("textbox\n")
