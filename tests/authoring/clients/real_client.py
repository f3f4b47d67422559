"""A coding agent's own program, against a mock model.

It gets a cleared environment, a new home and a made-up key, and no network but loopback.
"""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

from tests.support import BIN, git, write_files

PROGRAMS = os.getenv("CLIENT_PROGRAMS")


class RealClient:
    def __init__(self, name, home, model):
        self.name, self.home, self.model = name, home, model
        self.has_spacekit, self.output, self.more_settings = True, "", {}

    def session(self, folder, prompt="Hello", calls=(), options=()):
        """The requests that the model got in one session."""
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "The network is not cut off."
        self.model.calls, self.model.requests = list(calls), []
        arguments, variables = getattr(self, self.name)(folder, prompt)
        path = [str(BIN)] if self.has_spacekit else []
        path += [str(Path(shutil.which("node")).parent), "/usr/bin", "/bin"]
        done = subprocess.run(
            [self._program(), *arguments, *options],
            cwd=folder,
            env={"HOME": str(self.home), "PATH": os.pathsep.join(path), **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        self.output = done.stdout + done.stderr
        assert done.returncode == 0 and len(self.model.requests) > len(calls), self.output
        return self.model.requests

    def _program(self):
        """Without its install script, Claude Code is only in the package for this platform."""
        in_package = Path(PROGRAMS).parent.glob(f"@anthropic-ai/claude-code-*/{self.name}")
        return next(in_package, Path(PROGRAMS, self.name))

    def claude(self, folder, prompt):
        project = {"hasTrustDialogAccepted": True, "enabledMcpjsonServers": ["spacekit"]}
        places = {str(place): project for place in (_main_checkout(folder), folder)}
        settings = {"hasCompletedOnboarding": True, "projects": places}
        write_files(self.home, {".claude.json": json.dumps(settings)})
        switches = ("TELEMETRY", "ERROR_REPORTING", "AUTOUPDATER")
        return ["-p", prompt], {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "made-up",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            **{f"DISABLE_{name}": "1" for name in switches},
        }

    def copilot(self, folder, prompt):
        return ["-p", prompt], {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_MODEL": "mock",
            "COPILOT_ALLOW_ALL": "true",
        }

    def codex(self, folder, prompt):
        settings = f"""
            model = "mock"
            model_provider = "mock"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            otel = {{exporter = "none", metrics_exporter = "none", trace_exporter = "none"}}
            [model_providers.mock]
            name = "mock"
            base_url = "{self.model.url}/v1"
            wire_api = "responses"
            env_key = "MOCK_KEY"
            [projects."{_main_checkout(folder)}"]
            trust_level = "trusted"
        """
        write_files(self.home, {".codex/config.toml": settings})
        return ["exec", "--dangerously-bypass-hook-trust", prompt], {"MOCK_KEY": "made-up"}

    def gemini(self, folder, prompt):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        write_files(self.home, {".gemini/settings.json": json.dumps(settings | self.more_settings)})
        return ["-m", "gemini-2.5-flash", "-p", prompt], {
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_API_KEY": "made-up",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }


def _main_checkout(folder):
    return Path(git(folder, "rev-parse", "--path-format=absolute", "--git-common-dir")).parent
