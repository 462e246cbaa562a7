"""Run Groovy scripts on a project's first image with QuPath's own code, in this child process.

Usage: run_in_qupath.py PROJECT SCRIPT...   Prints the last script's value as JSON.
"""

import sys
from pathlib import Path

from paquo.java import GsonTools, JClass
from paquo.projects import QuPathProject

from napari_renal.exchange.qupath.preload import load_openslide

# The three names that QuPath's script editor provides and the project's scripts use.
PRELUDE = """
getProject = { -> project }
getProjectEntry = { -> project.getImageList()[0] }
def opened = getProjectEntry().readImageData()
getCurrentImageData = { -> opened }
"""

load_openslide()
shell = JClass("groovy.lang.GroovyShell")()
shell.setVariable("project", QuPathProject(sys.argv[1], mode="r").java_object)
value = shell.evaluate(PRELUDE)
for script in sys.argv[2:]:
    value = shell.evaluate(Path(script).read_text("utf-8"))
print(GsonTools.getInstance().toJson(JClass("java.lang.Object") @ value))
