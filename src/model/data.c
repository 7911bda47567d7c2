#include "model/data.h"

#include <stdlib.h>
#include <string.h>

void nd_data_sign(nd_data *data, const void *bytes, size_t size)
{
    data->failed |= !nd_reserve(&data->signature, &data->signature_capacity, data->signature_size + size, 1);
    if (data->failed || size == 0)
        return;
    memcpy(data->signature + data->signature_size, bytes, size);
    data->signature_size += size;
}

void nd_data_add_number(nd_data *data, double number)
{
    data->failed |= !nd_reserve(&data->numbers, &data->number_capacity, data->number_count + 1, sizeof number);
    if (!data->failed)
        data->numbers[data->number_count++] = number;
}

void nd_data_add_array(nd_data *data, nd_buffer *values)
{
    data->failed |= !nd_reserve(&data->arrays, &data->array_capacity, data->array_count + 1, sizeof(nd_buffer *));
    if (!data->failed)
        data->failed = !(data->arrays[data->array_count++] = nd_buffer_share(values));
}

void nd_data_clear(nd_data *data)
{
    while (data->array_count > 0)
        nd_buffer_release(data->arrays[--data->array_count]);
    data->signature_size = data->number_count = 0;
    data->withholds_text = data->has_whole_inputs = data->is_altered = data->failed = false;
}

void nd_data_free(nd_data *data)
{
    nd_data_clear(data);
    free(data->signature);
    free(data->numbers);
    free(data->arrays);
    *data = (nd_data){0};
}

bool nd_data_feed(const nd_data *data, nd_replay *replay)
{
    bool done = data->number_count == 0 || nd_replay_hold(replay, ND_DATA_INPUT, data->numbers);
    for (size_t k = 0; done && k < data->array_count; k++)
        done = nd_replay_hold(replay, ND_DATA_INPUT + 1 + k, data->arrays[k]->data);
    return done;
}
