// Saves this image, and writes all its objects to corrections/ in the project as GeoJSON.
// napari-renal imports either the project or that file, which is small enough to send.

import java.nio.file.Files
import java.nio.file.StandardCopyOption
import qupath.lib.common.GeneralTools
import qupath.lib.io.GsonTools

def entry = getProjectEntry()
def image = getCurrentImageData()
if (entry == null || image == null) {
    println 'Open an image of this project first.'
    return
}
entry.saveImageData(image)

def objects = image.getHierarchy().getFlattenedObjectList(null).findAll { !it.isRootObject() }
def folder = Files.createDirectories(getProject().getPath().getParent().resolve('corrections'))
def name = "${entry.getID()} ${GeneralTools.stripInvalidFilenameChars(entry.getImageName())}"
def scratch = folder.resolve(".${name}".toString())
def gson = GsonTools.getInstance()
scratch.toFile().withWriter('UTF-8') { writer ->
    // "whole" tells napari-renal that an object which is not here was deleted, not left out.
    writer.write('{"type":"FeatureCollection","whole":true,"features":[')
    objects.eachWithIndex { object, index ->
        writer.write((index ? ',\n' : '\n') + gson.toJson(object))
    }
    writer.write('\n]}\n')
}
def file = folder.resolve("${name}.geojson".toString())
Files.move(scratch, file, StandardCopyOption.REPLACE_EXISTING)
println "Saved ${objects.size()} objects to ${file}."
