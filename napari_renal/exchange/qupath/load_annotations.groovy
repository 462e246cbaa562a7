// Loads the objects that napari-renal exported for this image. Choose Run, or Run for project.
// An image that has them already is left alone, so corrections are never overwritten.

import qupath.lib.images.ImageData
import qupath.lib.images.servers.ImageServerMetadata
import qupath.lib.io.PathIO

def entry = getProjectEntry()
def image = getCurrentImageData()
if (entry == null || image == null) {
    println 'Open an image of this project first.'
    return
}
def folder = getProject().getPath().getParent()
def file = folder.resolve('annotations').resolve(entry.getID() + '.geojson').toFile()
if (!file.isFile()) {
    println 'napari-renal exported nothing for this image.'
    return
}
def hierarchy = image.getHierarchy()
def objects = PathIO.readObjects(file).collectEntries { [(it.getID().toString()): it] }
if (hierarchy.getFlattenedObjectList(null).any { objects.containsKey(it.getID().toString()) }) {
    println 'This image has its objects already.'
    return
}

def metadata = entry.respondsTo('getMetadataMap') ? entry.getMetadataMap() : entry.getMetadata()
if (image.getImageType() == ImageData.ImageType.UNSET)
    image.setImageType(ImageData.ImageType.valueOf(metadata['Image type']))
if (metadata['Pixel size']) {
    def (width, height) = metadata['Pixel size'].tokenize().collect { it as Double }
    def builder = new ImageServerMetadata.Builder(image.getServer().getMetadata())
    image.updateServerMetadata(builder.pixelSizeMicrons(width, height).build())
}

def top = []
for (object in objects.values().findAll { !it.isDetection() }) {
    // Before 0.5, QuPath's objects have no metadata.
    def parent = object.respondsTo('getMetadata') ? objects[object.getMetadata()['parent']] : null
    if (parent == null)
        top << object
    else
        parent.addChildObject(object)
}
hierarchy.addObjects(top)
hierarchy.insertPathObjects(objects.values().findAll { it.isDetection() })
entry.saveImageData(image)
getProject().syncChanges()  // the pixel size is kept in the project file
println "Loaded ${objects.size()} objects."
