"""The `js` of Gradio events that connect a project dropdown to shared/current_project.js."""

_IMPORT_MODULE = 'await import(new URL("ui/shared/current_project.js", document.baseURI))'

# Replaces the dropdown's value by the current project before the handler receives it.
READ_CURRENT_PROJECT_JS = f"async (name) => ({_IMPORT_MODULE}).getCurrentProject() ?? name"
WRITE_CURRENT_PROJECT_JS = f"async (name) => {{ ({_IMPORT_MODULE}).setCurrentProject(name); }}"
