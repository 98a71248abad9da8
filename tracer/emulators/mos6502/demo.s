; A small game loop for a 65C02. Each video frame it moves sprites, sorts them, plans a move by
; recursion and draws, and then waits for the NMI. A label that starts with _ is local.
;
;   $10 frame counter    $11 random seed    $12-$13 scratch    $20-$2F sprites    $0200 screen

reset:          ldx #$ff
                txs
                lda #$2b
                sta $11
_frame:         jsr update
                jsr render
                wai
                jmp _frame

update:         jsr move_sprites
                jsr sort_sprites
                jsr plan_enemy
                rts

move_sprites:   ldx #$0f
_move:          jsr random
                sta $20,x
                dex
                bpl _move
                rts

random:         lda $11                 ; a shift register with feedback
                asl a
                bcc _seeded
                eor #$1d
_seeded:        sta $11
                rts

sort_sprites:   ldy #$0f                ; bubble sort
_pass:          ldx #$00
_pair:          lda $21,x
                cmp $20,x
                bcs _ordered
                jsr swap
_ordered:       inx
                cpx #$0f
                bne _pair
                dey
                bne _pass
                rts

swap:           pha
                lda $20,x
                sta $21,x
                pla
                sta $20,x
                rts

plan_enemy:     lda $10                 ; looks further ahead on every eighth frame
                and #$07
                cmp #$07
                lda #$04
                bcc _plan
                lda #$06
_plan:          jsr search
                rts

search:         cmp #$00                ; A is the depth that is left
                bne _branch
                jmp evaluate            ; a tail call
_branch:        dec a
                pha
                jsr search
                pla
                jsr search
                rts

evaluate:       lda $20
                ldx $2f
                jsr multiply
                rts

multiply:       sta $12                 ; A times X, low byte, by shift and add
                stx $13
                lda #$00
                ldx #$04
_bit:           lsr $13
                bcc _shift
                clc
                adc $12
_shift:         asl $12
                dex
                bne _bit
                rts

render:         jsr clear_screen
                ldy #$0f
_sprite:        jsr draw_sprite
                dey
                bpl _sprite
                rts

clear_screen:   ldx #$00
_clear:         stz $0200,x
                inx
                bne _clear
                rts

draw_sprite:    lda $0020,y
                ldx #$0b
                jsr multiply
                tax
                inc $0200,x
                rts

vblank:         pha
                inc $10
                jsr play_music
                pla
                rti

play_music:     lda #$30
_note:          dec a
                bne _note
                rts
