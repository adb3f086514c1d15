/* Greedy choice of the best boxes that do not overlap. Boxes are floats: y1, x1, y2, x2. */
#ifndef NODESTEP_PARAMS_DETECTION_H
#define NODESTEP_PARAMS_DETECTION_H

#include <stdint.h>

/* The scratch of both kernels: this much for each box, and for each that may be chosen. */
enum { NS_DETECTION_BYTES_PER_BOX = 8, NS_DETECTION_BYTES_PER_CHOICE = 20 };

/* detect: TFLite_Detection_PostProcess. It reads offsets [1, boxes, 4 or more], scores
 * [1, boxes, columns] and anchors [boxes, 4]. It writes boxes, classes, scores and their count,
 * with zeros after the last detection. */
typedef struct {
    float scales[4]; /* Of the offsets: y, x, height and width. */
    float least_score;
    float most_overlap;
    uint32_t classes; /* The last columns of the scores. One before them is the background. */
    uint32_t detections;
    uint32_t classes_per_detection;
    uint32_t detections_per_class; /* If 0, each box competes once, with its best class. */
} ns_detect_params;

/* choose_boxes has no parameters. It reads boxes, their scores, the overlap at which a box is
 * dropped and the score that it must exceed. It writes indices, optionally their scores, and their
 * count, with zeros after the last. */

/* choose_boxes_softly reads a sigma too, and always writes scores. Each chosen box that overlaps
 * another too little to drop it multiplies its score by exp(-overlap^2 / (2 sigma)). Its scratch is
 * this much for each box. */
enum { NS_SOFT_BYTES_PER_BOX = 12 };

#endif
